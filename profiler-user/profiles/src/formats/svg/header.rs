//! The title, what is known about the recording, and the legend.

use std::io::{self, Write};

use super::layout::MARGIN;
use super::options::{FlameGraphOptions, WIDTH};
use super::palette::{CHANGE_LEGEND, Category, change_colour};
use super::text::{escaped, wrapped};
use crate::formats::comments;
use crate::formats::quantity::{duration, utc_time};
use crate::profile::Metadata;

const TITLE_BASELINE: usize = 32;
const LINE_HEIGHT: usize = 19;
/// At the usual width.
const LINE_COLUMNS: usize = 165;
/// For facts and for notes, each.
const MAX_LINES: usize = 20;
const LEGEND_HEIGHT: usize = 46;

pub struct Header {
    /// Escaped.
    pub title: String,
    /// Each with its style class.
    lines: Vec<(&'static str, String)>,
    has_legend: bool,
    is_difference: bool,
}

impl Header {
    /// `totals` is `None` for an empty profile.
    pub fn new(
        metadata: &Metadata,
        totals: Option<Vec<String>>,
        options: &FlameGraphOptions,
        is_difference: bool,
    ) -> Self {
        let columns = LINE_COLUMNS * options.pixels() / WIDTH;
        let cpu = metadata.default_type().filter(|kind| kind.is_cpu());
        let has_legend = totals.is_some();
        let mut facts = totals.unwrap_or_default();
        if let (Some(time), Some(cpu)) = (facts.last_mut(), cpu) {
            *time += &format!(" of {}", cpu.title());
        }
        if metadata.duration_ns > 0 && !is_difference {
            facts.push(format!("recorded for {}", duration(metadata.duration_ns)));
        }
        if metadata.start_ns > 0 && !is_difference {
            facts.push(utc_time(metadata.start_ns));
        }
        let comments = comments::without_cgroups_and_remarks(&metadata.notes);
        let mut fact_lines = wrapped(facts.iter().map(String::as_str), " · ", columns);
        fact_lines.extend(wrapped(comments.iter().map(String::as_str), " · ", columns));
        let note_lines =
            metadata.notes.remarks.iter().flat_map(|note| wrapped(note.split(' '), " ", columns));

        let fact_lines = fact_lines.into_iter().take(MAX_LINES).map(|line| ("quiet", line));
        let subtitle = options.subtitle.iter().flat_map(|text| wrapped(text.split(' '), " ", columns));
        let lines = subtitle.take(MAX_LINES).map(|line| ("subtitle", line)).chain(fact_lines);
        let lines = lines.chain(note_lines.take(MAX_LINES).map(|line| ("note", line))).collect();
        let title = escaped(options.title.as_deref().unwrap_or(match (is_difference, cpu.is_some()) {
            (true, _) => "Differential flame graph",
            (_, true) => "CPU flame graph",
            _ => "Flame graph",
        }));
        Self { title, lines, has_legend, is_difference }
    }

    pub fn height(&self) -> usize {
        TITLE_BASELINE + self.lines.len() * LINE_HEIGHT + LEGEND_HEIGHT
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, r#"<text id="heading" x="{MARGIN}" y="{TITLE_BASELINE}">{}</text>"#, self.title)?;
        for ((class, line), row) in self.lines.iter().zip(1..) {
            let y = TITLE_BASELINE + 4 + row * LINE_HEIGHT;
            writeln!(out, r#"<text class="{class}" x="{MARGIN}" y="{y}">{}</text>"#, escaped(line))?;
        }
        if self.has_legend { self.write_legend(out) } else { Ok(()) }
    }

    fn write_legend(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, r#"<g id="legend" transform="translate({MARGIN} {})">"#, self.height() - 22)?;
        let mut x = 0;
        let legend = match self.is_difference {
            true => CHANGE_LEGEND.map(|(sides, name)| (change_colour(sides), name)).to_vec(),
            false => Category::LEGEND.map(|(category, name)| (category.typical_colour(), name)).to_vec(),
        };
        for (fill, name) in legend {
            write!(out, r#"<rect x="{x}" width="12" height="12" rx="3" fill="{fill}"/>"#)?;
            writeln!(out, r#"<text class="quiet" x="{}" y="10.5">{name}</text>"#, x + 17)?;
            x += 32 + 7 * name.len();
        }
        if self.is_difference {
            writeln!(
                out,
                r#"<text class="quiet" x="{}" y="10.5">A box is as wide as both sides together.</text>"#,
                x + 8
            )?;
        }
        writeln!(out, "</g>")
    }
}
