//! A flame graph in one file. It is complete as a picture, and its script adds zoom and search.
//!
//! The root is at the top, so the first screen shows the widest boxes however deep the stacks are.

mod figures;
mod header;
mod layout;
mod options;
mod palette;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Write};

use figures::Figures;
use layout::{Layout, MARGIN, Span};
pub use options::FlameGraphOptions;
use palette::{Category, change_colour};
use text::{escaped, shortened};

use super::quantity::grouped;
use super::stacks::{Element, Stacks};
use crate::profile::{Profile, printable};

const SCRIPT: &str = include_str!("flame.js");
const STYLE: &str = include_str!("flame.css");

// In pixels. The script reads those it needs from the graph's attributes.
const ROW_HEIGHT: usize = 19;
const LABEL_INSET: f64 = 4.0;
const COLUMN_WIDTH: f64 = 6.65;

const FOOTER_HEIGHT: usize = 48;

/// C++ names can run to many kilobytes, and each box repeats its name.
const MAX_NAME_COLUMNS: usize = 1024;

/// What one box stands for.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Subject {
    name: String,
    binary: String,
    category: Category,
}

impl Subject {
    fn new(name: &str, binary: &str, category: Category) -> Self {
        let name = if name.is_empty() { "[unnamed]" } else { name };
        Self { name: printable(name).into(), binary: printable(binary).into(), category }
    }
}

pub(super) fn write(profile: &Profile, options: &FlameGraphOptions, out: &mut impl Write) -> io::Result<()> {
    let is_difference = profile.is_difference();
    let stacks = Stacks::new(profile, |element, _| match element {
        // The sides of a difference meet by name alone.
        Element::Process(name) if is_difference => Subject::new(name, "", Category::Native),
        Element::Frame(frame, _) if is_difference => Subject::new(&frame.name, "", Category::Native),
        Element::Process(name) => Subject::new(name, "", Category::Process),
        Element::Frame(frame, file) => Subject::new(&frame.name, frame.binary, Category::of(frame, file)),
    });
    let Stacks { items, mut stacks, paths } = if options.reversed { stacks.reversed() } else { stacks };
    for stack in stacks.iter_mut().filter(|_| is_difference) {
        (stack.count, stack.weight) = (stack.base[1], stack.weight.saturating_add(stack.base[1]));
    }
    let layout = Layout::new(&stacks, &paths, options.min_width);
    let figures =
        Figures { metadata: &profile.metadata, count_name: options.count_name.as_deref(), is_difference };
    let totals = layout.root().map(|root| figures.amounts(root));
    let (header, width) =
        (header::Header::new(&profile.metadata, totals, options, is_difference), options.pixels());
    let rows = layout.spans.iter().map(|span| span.depth + 1).max().unwrap_or(4);
    let bottom = header.height() + rows * ROW_HEIGHT;
    let height = bottom + FOOTER_HEIGHT;

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    writeln!(out, r#"viewBox="0 0 {width} {height}">"#)?;
    writeln!(out, "<title>{}</title>\n<style>\n{STYLE}</style>", header.title)?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    header.write(out)?;
    let Some(root) = layout.root() else {
        let y = header.height() + 3 * ROW_HEIGHT;
        return writeln!(
            out,
            "<text id=\"empty\" x=\"50%\" y=\"{y}\">This profile has no samples.</text>\n</svg>"
        );
    };

    write!(out, r#"<g id="graph" data-margin="{MARGIN}" data-inset="{LABEL_INSET}" "#)?;
    if options.width.is_some() {
        write!(out, r#"data-fixed="" "#)?;
    }
    writeln!(out, r#"data-column="{COLUMN_WIDTH}" data-omitted="{}">"#, layout.omitted)?;
    let everything = Subject::new("all", "", Category::Root);
    let last_row = options.inverted.then_some(rows - 1);
    let graph = Graph { top: header.height(), width, last_row, total: root.weight as f64, figures };
    for span in &layout.spans {
        graph.write_box(span, span.item.map_or(&everything, |item| &items[item as usize]), out)?;
    }
    writeln!(out, "</g>")?;
    if layout.omitted > 0 {
        let (y, omitted) = (bottom + 24, grouped(layout.omitted as i64));
        writeln!(
            out,
            r#"<text class="quiet" x="{MARGIN}" y="{y}">Boxes too small to draw: {omitted}</text>"#
        )?;
    }
    writeln!(out, "<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

struct Graph<'a> {
    top: usize,
    width: usize,
    /// Set if the root is there.
    last_row: Option<usize>,
    total: f64,
    figures: Figures<'a>,
}

impl Graph<'_> {
    fn write_box(&self, span: &Span, subject: &Subject, out: &mut impl Write) -> io::Result<()> {
        let share = span.weight as f64 / self.total;
        let full_width = (self.width - 2 * MARGIN) as f64;
        let (x, width) = (MARGIN as f64 + span.start as f64 / self.total * full_width, share * full_width);
        let y = self.top + self.last_row.map_or(span.depth, |last| last - span.depth) * ROW_HEIGHT;

        let class = if span.item.is_none() { r#" class="root""# } else { "" };
        write!(out, r#"<g{class} data-span="{} {} {}">"#, span.depth, span.start, span.weight)?;
        let name = shortened(&subject.name, MAX_NAME_COLUMNS);
        write!(out, "<title>{} ({})", escaped(&name), escaped(&self.figures.of_box(span, share)))?;
        if !subject.binary.is_empty() {
            write!(out, "\n{}", escaped(&shortened(&subject.binary, MAX_NAME_COLUMNS)))?;
        }
        // Wide boxes give up a pixel to stand apart from their neighbours.
        let (drawn, height) = (width - (width / 4.0).min(1.0), ROW_HEIGHT - 1);
        write!(out, r#"</title><rect x="{x:.2}" y="{y}" width="{drawn:.2}" height="{height}" rx="2" "#)?;
        let fill = match self.figures.is_difference && span.item.is_some() {
            true => change_colour(span.sides()),
            false => subject.category.colour(&subject.name),
        };
        write!(out, r#"fill="{fill}"/>"#)?;
        let columns = ((width - 2.0 * LABEL_INSET) / COLUMN_WIDTH) as usize;
        if columns >= 3 {
            let label = escaped(&shortened(&name, columns));
            write!(out, r#"<text x="{:.1}" y="{}">{label}</text>"#, x + LABEL_INSET, y + 13)?;
        }
        writeln!(out, "</g>")
    }
}
