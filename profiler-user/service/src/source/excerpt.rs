//! Chooses the lines of a file that show a function. A profile knows at most where it starts.

use std::collections::BTreeSet;

/// So many lines stand around a sampled one where the function's extent is not known, or is not shown whole.
const CONTEXT: usize = 5;
/// A longer stretch without samples is left out.
const MAX_UNSAMPLED: usize = 40;
const MAX_LINE_CHARACTERS: usize = 300;
const TAB_WIDTH: usize = 4;

/// Line numbers start at 1. `sampled` is sorted, and those past the end of the text are left out.
pub(super) fn excerpt(text: &[&str], start_line: Option<usize>, sampled: &[usize]) -> BTreeSet<usize> {
    let mut marks: Vec<_> = sampled.iter().copied().filter(|line| (1..=text.len()).contains(line)).collect();
    let (Some(&first), Some(&last)) = (marks.first(), marks.last()) else { return BTreeSet::new() };
    let (start, end) = match start_line.filter(|start| (1..=first).contains(start)) {
        Some(start) => (start, end_of_function(text, start, last)),
        None => (first.saturating_sub(CONTEXT).max(1), text.len().min(last + CONTEXT)),
    };
    marks.insert(0, start);
    marks.push(end);
    let mut shown = BTreeSet::new();
    for pair in marks.windows(2) {
        if pair[1] - pair[0] <= MAX_UNSAMPLED {
            shown.extend(pair[0]..=pair[1]);
        } else {
            shown.extend((pair[0]..=pair[0] + CONTEXT).chain(pair[1] - CONTEXT..=pair[1]));
        }
    }
    shown
}

/// In nearly any language, a function goes on while its lines are indented more than its first.
fn end_of_function(text: &[&str], start: usize, last_sampled: usize) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_closing = |line: &str| line.trim_start().starts_with('}') || line.trim() == "end";
    let (outer, mut end) = (indent(text[start - 1]), last_sampled);
    for (line, number) in text[last_sampled - 1..].iter().zip(last_sampled..) {
        // A brace on a line of its own, a label and a directive may all stand at the margin.
        let is_at_margin = line.trim().is_empty() || line.starts_with('#') || line.trim() == "{";
        let is_label = line.trim().strip_suffix(':').is_some_and(|name| !name.contains([' ', '(']));
        if indent(line) <= outer && is_closing(line) {
            return number;
        } else if is_at_margin || is_label {
            continue;
        } else if indent(line) > outer {
            end = number;
        } else if number > last_sampled {
            break;
        }
    }
    end
}

/// With spaces for tabs, and cut if it is as long as a minified script's.
pub(super) fn as_shown(line: &str) -> String {
    let mut shown = Vec::new();
    for character in line.trim_end().chars() {
        if shown.len() >= MAX_LINE_CHARACTERS {
            shown.push('…');
            break;
        } else if character == '\t' {
            shown.resize((shown.len() + 1).next_multiple_of(TAB_WIDTH), ' ');
        } else {
            shown.push(character);
        }
    }
    shown.into_iter().collect()
}
