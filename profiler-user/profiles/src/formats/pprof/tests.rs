use std::io::Read;

use profiler_testing::seeded;
use proptest::prelude::*;
use prost::Message;

use super::{messages, read, write};
use crate::formats::input::MAX_GZIP_RATIO;
use crate::formats::{Format, read_pprof};
use crate::profile::examples::{any_profile, recording};
use crate::profile::{CodeKind, Label, LabelValue, Merger, Profile};

fn written(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(profile, &mut bytes).unwrap();
    bytes
}

fn raw(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&*written(profile)), &mut bytes).unwrap();
    bytes
}

fn message(profile: &Profile) -> messages::Profile {
    Message::decode(&*raw(profile)).unwrap()
}

#[test]
fn pprof_is_given_no_reason_to_rename_anything() {
    let mut profile = recording(&[("a", "main;f", 1)]);
    profile.functions[0].system_name = "f".into();
    let file = message(&profile);
    assert!(file.functions.iter().all(|function| function.system_name == 0));
    assert!(file.mappings.iter().all(|mapping| mapping.has_functions && mapping.has_inline_frames));
    assert_eq!(file.locations.iter().map(|location| location.id).collect::<Vec<_>>(), [1, 2]);
    assert_eq!(file.samples[0].location_ids, [1, 2]);
}

#[test]
fn numeric_labels_survive() {
    let mut profile = recording(&[("a", "main", 1)]);
    let value = LabelValue::Number { value: 0, unit: "id".into() };
    profile.label_sets[0].push(Label { key: "cpu".into(), value });
    assert_eq!(read_pprof(&written(&profile)).unwrap(), profile);
}

#[test]
fn start_lines_and_discriminators_survive_a_file_and_a_merge() {
    let mut profile = recording(&[("a", "f", 1), ("a", "f", 2), ("a", "f", 4)]);
    profile.functions[1].start_line = 5;
    profile.locations[2].lines[0].discriminator = 1 << 31;
    let mut merger = Merger::default();
    merger.add(read_pprof(&written(&profile)).unwrap()).unwrap();
    let sum = merger.finish();
    assert_eq!(sum.functions.iter().map(|it| it.start_line).collect::<Vec<_>>(), [0, 5]);
    assert_eq!(sum.locations.iter().map(|it| it.lines[0].discriminator).collect::<Vec<_>>(), [0, 0, 1 << 31]);
}

#[test]
fn the_kind_of_code_follows_from_the_mapping_name() {
    let kernel = ["[kernel.kallsyms]", "[kernel.kallsyms]_text", "[ext4]", "[bpf]"];
    assert_eq!(kernel.map(CodeKind::of_path), [CodeKind::Kernel; 4]);
    assert_eq!(["/usr/bin/[", "[vdso]", "[anon:v8]", ""].map(CodeKind::of_path), [CodeKind::Native; 4]);
    assert_eq!(CodeKind::of_path("[jit]"), CodeKind::Jit);
}

#[test]
fn each_broken_reference_is_named() {
    let refusal = |damage: fn(&mut messages::Profile)| {
        let mut file = message(&recording(&[("a", "main;f", 1)]));
        damage(&mut file);
        read_pprof(&file.encode_to_vec()).unwrap_err().to_string()
    };
    assert!(refusal(|file| file.samples[0].location_ids[0] = 9).ends_with("location 9 is used but missing"));
    assert!(refusal(|file| file.locations[0].mapping_id = 9).ends_with("mapping 9 is used but missing"));
    assert!(refusal(|file| file.locations[0].lines[0].function_id = 0).contains("function 0 is used"));
    assert!(refusal(|file| file.functions[0].name = -1).contains("string -1 is used"));
    assert!(refusal(|file| file.functions[1].id = 1).ends_with("two functions have the id 1"));
    assert!(refusal(|file| file.samples[0].values.push(1)).ends_with("more values than the 2 sample types"));
    assert!(refusal(|file| file.strings[0].push(b'x')).contains("string table"));
}

#[test]
fn other_files_are_refused() {
    let refusal = |bytes: &[u8]| read_pprof(bytes).unwrap_err().to_string();
    assert!(refusal(b"").contains("empty"));
    assert!(refusal(b"main;f 1\n").starts_with("not a pprof profile"));
    assert!(refusal(&written(&recording(&[]))[..20]).contains("cut short"));
}

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    let profile = recording(&[("a", "main", 1)]);
    let mut file = message(&profile);
    file.locations[0].lines =
        (0..20_000).map(|line| messages::Line { function_id: 1, line, discriminator: 0 }).collect();
    file.samples[0].location_ids = vec![1; 20_000];
    assert!(read_pprof(&file.encode_to_vec()).unwrap_err().to_string().ends_with("frames"));
}

#[test]
fn a_message_that_never_ends_is_refused_early() {
    let refusal = |field: &[u8], filler: u8| {
        let start = [&raw(&recording(&[("a", "main", 1)])), field].concat();
        let mut source = start.chain(std::io::repeat(filler)).take(32 << 20);
        let message = read(&mut source).unwrap_err().to_string();
        assert!(source.limit() > 0, "{message}");
        message
    };
    assert!(refusal(b"", 0).ends_with("is damaged"));
    assert!(refusal(b"\x32\x80\x80\x80\x80\x01", b'a').ends_with("a row is over the limit of 128 MiB"));
    assert!(refusal(b"", 0x48).ends_with("over the limit of 8000000 rows"));
}

#[test]
fn what_we_compress_is_never_taken_for_a_bomb() {
    let mut profile = recording(&[("a", "main", 1)]);
    profile.functions[0].name = "a".repeat(4 << 20);
    assert!(raw(&profile).len() / written(&profile).len() < MAX_GZIP_RATIO as usize);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_is_written_reads_back(mut profile in any_profile()) {
        profile.compact();
        prop_assert_eq!(written(&profile), written(&profile));
        prop_assert_eq!(&read_pprof(&written(&profile)).unwrap(), &profile);
        prop_assert_eq!(&read_pprof(&raw(&profile)).unwrap(), &profile);
    }

    #[test]
    fn a_damaged_file_is_refused_or_usable(profile in any_profile(), at: prop::sample::Index, byte: u8) {
        let mut bytes = raw(&profile);
        *at.get_mut(&mut bytes) = byte;
        match read_pprof(&bytes) {
            Ok(mut read) => {
                read.compact();
                // LLVM's format refuses a profile without start lines.
                for format in Format::ALL.into_iter().filter(|&it| !it.has_times() && it != Format::Llvm) {
                    prop_assert!(format.write(&read, &mut std::io::sink()).is_ok());
                }
            }
            Err(error) => prop_assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}
