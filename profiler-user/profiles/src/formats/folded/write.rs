//! Writes folded stacks, sorted. A difference has two counts, the base's first.

use std::io::{self, Write};

use crate::formats::fold::FoldOptions;
use crate::formats::stacks::{Element, Position, Stacks, count_for_text};
use crate::profile::{CodeKind, Profile, printable};

pub fn write(profile: &Profile, options: &FoldOptions, out: &mut impl Write) -> io::Result<()> {
    let Stacks { items, mut stacks, paths } =
        Stacks::new(profile, |element, position| field(element, position, options));
    count_for_text(&mut stacks, &profile.metadata);
    let is_difference = profile.is_difference();
    for stack in stacks.iter().filter(|stack| stack.count != 0 || stack.base[0] != 0) {
        for item in paths.of(stack) {
            out.write_all(items[item as usize].as_bytes())?;
        }
        if is_difference {
            write!(out, " {}", stack.base[0])?;
        }
        writeln!(out, " {}", stack.count)?;
    }
    Ok(())
}

/// A name with the `;` that follows it, so that sorting by fields sorts the lines.
fn field(element: Element, position: Position, options: &FoldOptions) -> String {
    let mut field = match element {
        Element::Process(name) if position.is_leaf => without_trailing_number(harmless(name)),
        Element::Process(name) => harmless(name),
        Element::Frame(frame, _) if frame.kind == Some(CodeKind::Kernel) && options.annotate_kernel => {
            harmless(&frame.name) + "_[k]"
        }
        Element::Frame(frame, _) if frame.kind == Some(CodeKind::Jit) && options.annotate_jit => {
            harmless(&frame.name) + "_[j]"
        }
        // In every position, so that a function has one name whether or not it is the leaf.
        Element::Frame(frame, _) => without_trailing_number(harmless(&frame.name)),
    };
    // Readers skip such a line as a comment.
    if position.is_root && field.starts_with('#') {
        field.insert(0, '_');
    }
    // And such a line as a header.
    if position.is_root && position.is_leaf {
        field = field.replace(": ", ":_") + if field.ends_with(':') { "_" } else { "" };
    }
    if !position.is_leaf {
        field.push(';');
    }
    field
}

fn harmless(name: &str) -> String {
    if name.is_empty() {
        return "[unnamed]".into();
    }
    let mut name = printable(name).replace(';', ":");
    // Readers trim lines.
    if name.starts_with(char::is_whitespace) {
        name.replace_range(..name.ceil_char_boundary(1), "_");
    }
    if name.ends_with(char::is_whitespace) {
        name.pop();
        name.push('_');
    }
    name
}

/// Readers take `worker 2 17` for a line with two counts.
fn without_trailing_number(name: String) -> String {
    match name.rsplit_once(char::is_whitespace) {
        Some((head, tail)) if tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{head}_{tail}")
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use super::*;
    use crate::profile::examples::{any_profile, counts, hostile_profile, recording};

    fn folded(profile: &Profile) -> String {
        let mut out = Vec::new();
        write(profile, &FoldOptions::default(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn lines_are_expanded_summed_and_sorted() {
        let profile = recording(&[
            ("web", "main;serve>parse", 2),
            ("web", "main;@libc.so;vfs_read@[kernel.kallsyms]", 1),
            ("web", "main;serve;parse", 3),
            ("web 2", "[truncated];f", 4),
        ]);
        let expected =
            "web 2;[truncated];f 4\nweb;main;libc.so+0x1234;vfs_read_[k] 1\nweb;main;serve;parse 5\n";
        assert_eq!(folded(&profile), expected);
    }

    #[test]
    fn counts_of_mixed_rates_are_in_proportion_to_time() {
        let mut profile = recording(&[("a", "fast", 100), ("a", "slow", 100)]);
        profile.samples[1].values[0] = 19;
        assert_eq!(folded(&profile), "a;fast 100\na;slow 19\n");
        profile.metadata.notes.rates.push(crate::profile::Rate::from_hertz(19.0));
        assert_eq!(folded(&profile), "a;fast 100\na;slow 100\n");
    }

    #[test]
    fn a_difference_has_both_counts() {
        let sides = [[("a", "f", 1), ("a", "gone", 2)], [("a", "f", 3), ("a", "new", 4)]];
        let difference = Profile::difference(recording(&sides[0]), recording(&sides[1])).unwrap();
        assert_eq!(folded(&difference), "a;f 1 3\na;gone 2 0\na;new 0 4\n");
        assert_eq!(difference.sides().map(|side| counts(&side)), sides.map(|side| counts(&recording(&side))));
    }

    #[test]
    fn names_cannot_pass_for_syntax() {
        let line = |comm, stack| folded(&recording(&[(comm, stack, 1)]));
        assert_eq!(line("a;b\nc", "f"), "a:b␊c;f 1\n");
        assert_eq!(line("#1", "#private"), "_#1;#private 1\n");
        assert_eq!(line("", "step 2;step 2"), "[unnamed];step_2;step_2 1\n");
        assert_eq!(line("sshd: ann:", ""), "sshd:_ann:_ 1\n");
        assert_eq!(line(" job 1.5", ""), "_job_1.5 1\n");
    }

    #[test]
    fn without_a_comm_label_there_is_no_process_frame() {
        let mut profile = recording(&[("a", "main", 1), ("b", "main", 2), ("b", "", 4)]);
        profile.relabel(&[], &["comm".into()]);
        assert_eq!(folded(&profile), "[unknown] 4\nmain 3\n");
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn every_stack_keeps_its_count(profile in any_profile()) {
            let mut read = std::collections::BTreeMap::new();
            for line in folded(&profile).lines() {
                let (stack, count) = line.rsplit_once(' ').unwrap();
                *read.entry(stack.replace("_[k]", "")).or_default() += count.parse::<i64>().unwrap();
            }
            prop_assert_eq!(read, counts(&profile));
        }

        #[test]
        fn hostile_names_leave_sorted_lines_with_one_count(profile in hostile_profile()) {
            let text = folded(&profile);
            let lines: Vec<_> = text.lines().map(|line| line.rsplit_once(' ').unwrap()).collect();
            prop_assert!(lines.is_sorted_by(|a, b| a.0 < b.0));
            let total: i64 = lines.iter().map(|(_, count)| count.parse::<i64>().unwrap()).sum();
            prop_assert_eq!(total, counts(&profile).values().sum::<i64>());
            for (stack, _) in lines {
                prop_assert!(stack == stack.trim() && stack == printable(stack) && !stack.starts_with('#'));
                prop_assert!(!stack.split(';').any(str::is_empty));
                prop_assert!(stack.rsplit_once(' ').is_none_or(|(_, tail)| tail.parse::<f64>().is_err()));
            }
        }
    }
}
