use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::profile::examples::{hostile_profile, recording};

/// Every function starts on line 5, and every frame is on line 7.
fn with_lines(samples: &[(&str, &str, i64)]) -> Profile {
    let mut profile = recording(samples);
    profile.functions.iter_mut().for_each(|function| function.start_line = 5);
    profile
}

fn text(profile: &Profile, binary: Option<&str>) -> String {
    let mut bytes = Vec::new();
    write(profile, binary, &mut bytes)
        .map_or_else(|error| error.to_string(), |()| String::from_utf8(bytes).unwrap())
}

#[test]
fn inlined_calls_nest_and_lines_count_from_their_functions_start() {
    let mut profile = with_lines(&[("a", "f>g>h", 4), ("a", "f>g", 2), ("a", "f", 1), ("a", "f", 8)]);
    profile.locations[3].lines[0] = Line { line: 9, discriminator: 6, ..profile.locations[3].lines[0] };
    profile.functions[0].system_name = "_Z1hv".into();
    assert_eq!(
        text(&profile, None),
        "# app\nf:15:0\n 2: 1\n 4.3: 8\n 2: g:6\n  2: 2\n  2: _Z1hv:4\n   2: 4\n"
    );
}

#[test]
fn callees_share_the_samples_of_the_line_that_calls_them() {
    let profile = with_lines(&[("a", "f", 8), ("a", "f;g", 300), ("a", "f;h", 100), ("a", "idle;h", 5)]);
    assert_eq!(text(&profile, None), "# app\nf:8:0\n 2: 8 g:6 h:2\ng:300:6\n 2: 300\nh:105:2\n 2: 105\n");
}

#[test]
fn a_program_goes_before_a_busier_library_unless_that_is_named() {
    let profile =
        with_lines(&[("a", "f", 2), ("a", "f;g@libg.so.1", 9), ("a", "f;k@[ext4]", 9), ("b", "h@b", 1)]);
    assert_eq!(text(&profile, None), "# app\nf:2:0\n 2: 2\n");
    assert_eq!(text(&profile, Some("/lib/libg.so.1")), "# libg.so.1\ng:9:0\n 2: 9\n");
    assert_eq!(text(&profile, Some("c")), "no sample is in a binary called c; some are in app, b, libg.so.1");
}

#[test]
fn only_cpu_time_counts() {
    let mut profile = with_lines(&[("a", "f", 2)]);
    profile.metadata.sample_types.push(crate::profile::ValueType::wall());
    profile.samples[0].values.push(1 << 40);
    assert_eq!(text(&profile, None), "# app\nf:2:0\n 2: 2\n");
}

#[test]
fn a_profile_that_the_compiler_could_not_use_is_refused() {
    assert!(text(&recording(&[("a", "f", 1)]), None).starts_with("the samples of app have no lines"));
    assert_eq!(text(&recording(&[]), None), "no sample is in the code of a known binary");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn hostile_names_cannot_break_a_line(mut profile in hostile_profile(), start_line: i64) {
        profile.functions.iter_mut().for_each(|function| function.start_line = start_line);
        let mut bytes = Vec::new();
        if write(&profile, None, &mut bytes).is_ok() {
            for line in String::from_utf8(bytes).unwrap().lines().skip(1) {
                let starts_with_digit = line.trim_start().starts_with(|first: char| first.is_ascii_digit());
                prop_assert_eq!(starts_with_digit, line.starts_with(' '), "{}", line);
                prop_assert!(line.rsplit([':', ' ']).next().unwrap().parse::<u64>().is_ok(), "{}", line);
            }
        }
    }
}
