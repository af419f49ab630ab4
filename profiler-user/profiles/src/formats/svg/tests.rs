use profiler_testing::seeded;
use proptest::prelude::*;

use super::layout::MAX_SPANS;
use super::*;
use crate::profile::examples::{any_profile, counts, hostile_profile, recording};

fn svg(profile: &Profile) -> String {
    drawn(profile, |_| ())
}

fn drawn(profile: &Profile, choose: fn(&mut FlameGraphOptions)) -> String {
    let (mut options, mut out) = (FlameGraphOptions::default(), Vec::new());
    choose(&mut options);
    write(profile, &options, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn line_with<'a>(svg: &'a str, text: &str) -> &'a str {
    svg.lines().find(|line| line.contains(text)).unwrap()
}

/// Checks that tags are ours and balanced, and that no text could be taken for markup.
fn assert_well_formed(svg: &str) {
    let markup = svg.replace(&format!("<![CDATA[\n{SCRIPT}]]>"), "");
    let mut open = Vec::new();
    for piece in markup.split('<').skip(2) {
        let (tag, text) = piece.split_once('>').unwrap();
        let name = tag.split(' ').next().unwrap();
        match name.strip_prefix('/') {
            Some(closed) => assert_eq!(open.pop(), Some(closed)),
            None if tag.ends_with('/') => assert_eq!(name, "rect"),
            None => open.push(name),
        }
        assert!(open.iter().all(|name| ["svg", "title", "style", "script", "g", "text"].contains(name)));
        assert!(!text.replace("&amp;", "").replace("&lt;", "").replace("&gt;", "").contains(['&', '>']));
        assert!(text.split('\n').all(|line| line == printable(line)));
    }
    assert!(open.is_empty() && !SCRIPT.contains("]]>"));
}

#[test]
fn a_box_has_its_share_of_the_width_and_its_details() {
    let svg = svg(&recording(&[("web", "main;a", 3), ("web", "main;b<&T@libb.so", 1)]));
    assert!(svg.contains("<title>all (4 samples, 100.00%, 40.0 ms)</title>"));
    assert!(
        svg.contains("<title>b&lt;&amp;T (1 sample, 25.00%, 10.0 ms)\nlibb.so</title><rect x=\"892.00\"")
    );
    assert!(line_with(&svg, "libb.so").contains(r#"width="291.00""#));
    assert!(svg.contains("4 samples · 40.0 ms of CPU time · recorded for 5.00 s · 2024-02-29 12:34:56 UTC"));
    assert!(svg.contains("host: web-1 · rate: 100 Hz"));
}

#[test]
fn each_option_changes_the_picture() {
    let profile = recording(&[("web", "main;hot", 98), ("web", "main;cold", 2)]);
    let y = |svg: &str, name| {
        svg.split_once(name)
            .unwrap()
            .1
            .split(" y=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let main_is_above_hot = |svg: String| y(&svg, "<title>main (") < y(&svg, "<title>hot (");
    assert!(main_is_above_hot(svg(&profile)));
    assert!(!main_is_above_hot(drawn(&profile, |it| it.inverted = true)));
    assert!(line_with(&drawn(&profile, |it| it.reversed = true), ">hot (").contains(r#"data-span="1 "#));
    assert!(drawn(&profile, |it| it.min_width = Some(2.0)).contains("cold"));
    assert!(!drawn(&profile, |it| it.min_width = Some(2.1)).contains("cold"));
    assert!(line_with(&drawn(&profile, |it| it.width = Some(532)), ">all (").contains(r#"width="499.00""#));
    assert!(drawn(&profile, |it| it.count_name = Some("ticks".into())).contains("hot (98 ticks, 98.00%"));
    let titled = drawn(&profile, |it| (it.title, it.subtitle) = (Some("<a>".into()), Some("b & c".into())));
    assert_well_formed(&titled);
    assert!(titled.contains(">&lt;a&gt;</text>") && titled.contains(">b &amp; c</text>"));
}

#[test]
fn a_difference_draws_both_sides_and_colours_by_change() {
    let base = recording(&[("a", "same", 5), ("a", "grew", 2), ("a", "left", 1)]);
    let new = recording(&[("a", "same", 5), ("a", "grew", 3), ("a", "came", 1)]);
    let svg = svg(&Profile::difference(base, new).unwrap());
    assert_well_formed(&svg);
    assert!(line_with(&svg, "grew (20.0 ms → 30.0 ms, +50.0%)").contains(&change_colour((2, 3))));
    assert!(line_with(&svg, "left (10.0 ms → 0 ns, gone)").contains("#4f9bf0"));
    assert!(line_with(&svg, "came (0 ns → 10.0 ms, new)").contains("#f4604f"));
    assert!(line_with(&svg, "same (50.0 ms → 50.0 ms, +0.0%)").contains("#e6e8ec"));
}

#[test]
fn each_kind_of_frame_has_its_own_colours() {
    let svg = svg(&recording(&[(
        "web",
        "[truncated];@libc.so;main;hot@[jit];py::f:a.py@[jit];read@[ext4];@[xfs]",
        1,
    )]));
    for (name, category) in [
        ("web", Category::Process),
        ("[truncated]", Category::Unnamed),
        ("libc.so+0x1234", Category::Unnamed),
        ("main", Category::Native),
        ("hot", Category::Jit),
        ("py::f:a.py", Category::Interpreted),
        ("read", Category::Kernel),
        ("[xfs]+0x1234", Category::Kernel),
    ] {
        assert!(line_with(&svg, &format!(">{name}</text>")).contains(&category.colour(name)), "{name}");
    }
}

#[test]
fn an_empty_profile_says_so_and_shows_its_notes() {
    let mut profile = recording(&[]);
    profile.metadata.notes.remarks.push("the command mostly waited".into());
    let svg = svg(&profile);
    assert_well_formed(&svg);
    assert!(svg.contains("no samples") && svg.contains(">the command mostly waited<"));
}

#[test]
fn a_stack_deeper_than_the_limit_on_boxes_keeps_its_root() {
    let mut profile = recording(&[("a", "f", 1)]);
    // The process is the first of its frames.
    profile.samples[0].stack = vec![0; 10 * MAX_SPANS - 1];
    let Stacks { stacks, paths, .. } = Stacks::new(&profile, |_, _| ());
    let layout = Layout::new(&stacks, &paths, None);
    assert!(layout.spans.iter().map(|span| span.depth).eq(0..MAX_SPANS));
    assert_eq!(layout.omitted, 9 * MAX_SPANS + 1);
}

#[test]
fn tiny_boxes_are_left_out_and_counted() {
    let svg = svg(&recording(&[("a", "main;hot", 1_000_000), ("a", "main;seldom;rare", 1)]));
    assert!(!svg.contains("seldom") && svg.contains("too small to draw: 2"));
    assert!(svg.contains("<title>main (1,000,001 samples"));
}

#[test]
fn extreme_values_do_not_overflow() {
    let mut profile = recording(&[("a", "f", 1), ("a", "g", 1), ("a", "h", 1), ("a", "i", 1)]);
    let values = [[i64::MIN, i64::MAX], [i64::MAX, i64::MAX], [i64::MAX, 1], [1, i64::MIN]];
    profile.samples.iter_mut().zip(values).for_each(|(sample, values)| sample.values = values.into());
    assert_well_formed(&svg(&profile));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn names_stay_text(profile in hostile_profile()) {
        assert_well_formed(&svg(&profile));
    }

    #[test]
    fn each_box_lies_in_its_parent_and_counts_the_stacks_through_it(profile in any_profile()) {
        let Stacks { items, stacks, paths } = Stacks::new(&profile, |element, _| match element {
            Element::Process(name) => format!("{name};"),
            Element::Frame(frame, _) => format!("{};", frame.name),
        });
        let counts = counts(&profile);
        let mut ancestors: Vec<Span> = Vec::new();
        for span in Layout::new(&stacks, &paths, None).spans {
            ancestors.truncate(span.depth);
            prop_assert_eq!(ancestors.len(), span.depth);
            if let Some(parent) = ancestors.last() {
                prop_assert!(parent.start <= span.start && span.start + span.weight <= parent.start + parent.weight);
            }
            ancestors.push(span);
            let path: String = ancestors.iter().filter_map(|span| span.item).map(|item| &*items[item as usize]).collect();
            let through = counts.iter().filter(|(stack, _)| format!("{stack};").starts_with(&path));
            prop_assert_eq!(span.count, through.map(|(_, count)| count).sum::<i64>());
        }
    }
}
