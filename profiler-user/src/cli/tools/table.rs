//! Tables for people, spreadsheets and scripts.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use profiler_profiles::printable;
use serde_json::{Map, Value};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::terminal;

/// One long name must not push the last column out of sight for every row.
const MAX_PADDED_WIDTH: usize = 60;
const MIN_NAME_WIDTH: usize = 24;
const GAP: &str = "  ";

#[derive(Args, Clone, Copy)]
pub struct TableArguments {
    /// How to print the table
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: TableFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum TableFormat {
    #[default]
    Table,
    Csv,
    Json,
}

pub struct Column {
    /// In CSV and JSON; empty if the column is for people only.
    key: &'static str,
    /// In the table; empty if the column is for scripts only.
    title: String,
    is_number: bool,
}

impl Column {
    pub fn number(key: &'static str, title: impl Into<String>) -> Self {
        Self { key, title: title.into(), is_number: true }
    }

    pub fn text(key: &'static str, title: impl Into<String>) -> Self {
        Self { key, title: title.into(), is_number: false }
    }
}

pub struct Cell {
    value: Value,
    shown: String,
}

impl Cell {
    /// `value` is for CSV and JSON, and `shown` for people.
    pub fn new(value: impl Into<Value>, shown: impl Into<String>) -> Self {
        Self { value: value.into(), shown: shown.into() }
    }

    pub fn text(text: &str) -> Self {
        Self::new(text, text)
    }

    /// Leaves it blank for people.
    pub fn hide(&mut self) {
        self.shown.clear();
    }

    pub fn percent(part: i64, whole: i64) -> Self {
        let percent = if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 };
        Self::new(rounded(percent), format!("{percent:.1}%"))
    }
}

/// To two decimals.
pub fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0 + 0.0
}

#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
    /// Lines for people, above and below the table.
    pub above: Vec<String>,
    pub below: Vec<String>,
    /// With any of these, JSON is an object that has them and `rows`. Without, it is the list of rows.
    pub facts: Map<String, Value>,
}

impl Table {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    pub fn print(&self, format: TableFormat) -> Result<()> {
        print(match format {
            TableFormat::Table => self.aligned(terminal::columns(io::stdout())),
            TableFormat::Csv => self.csv(),
            TableFormat::Json => self.json(),
        })
    }

    /// Only a terminal has a width, and only there are names cut.
    fn aligned(&self, terminal_width: Option<usize>) -> String {
        let shown: Vec<_> =
            (0..self.columns.len()).filter(|&at| !self.columns[at].title.is_empty()).collect();
        let titles = shown.iter().map(|&at| printable(&self.columns[at].title)).collect();
        let rows = self.rows.iter().map(|row| shown.iter().map(|&at| printable(&row[at].shown)).collect());
        let rows: Vec<Vec<_>> = std::iter::once(titles).chain(rows).collect();
        let mut widths: Vec<_> =
            (0..shown.len()).map(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0)).collect();
        let texts: Vec<_> = (0..shown.len()).filter(|&at| !self.columns[shown[at]].is_number).collect();
        for &at in texts.iter().rev() {
            let others = widths.iter().map(|width| width + GAP.len()).sum::<usize>() - widths[at] - GAP.len();
            let room = terminal_width.map_or(MAX_PADDED_WIDTH, |all| all.saturating_sub(others));
            let least = if at == texts[0] { MIN_NAME_WIDTH } else { MIN_NAME_WIDTH * 2 / 3 };
            widths[at] = widths[at].min(room.max(least));
        }
        let line = |row: &Vec<std::borrow::Cow<str>>| {
            let cells = row.iter().zip(&widths).zip(&shown).map(|((text, &room), &at)| {
                let text = if terminal_width.is_some() { shortened(text, room) } else { text.to_string() };
                let padding = " ".repeat(room.saturating_sub(text.width()));
                if self.columns[at].is_number { padding + &text } else { text + &padding }
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
        };
        let prose =
            |lines: &[String]| lines.iter().map(|line| format!("{}\n", printable(line))).collect::<String>();
        let body = rows.iter().filter(|_| !self.rows.is_empty()).map(line).collect();
        let parts = [prose(&self.above), body, prose(&self.below)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn keyed<'a>(&'a self, row: &'a [Cell]) -> impl Iterator<Item = (&'static str, &'a Value)> {
        let cells = self.columns.iter().zip(row).filter(|(column, _)| !column.key.is_empty());
        cells.map(|(column, cell)| (column.key, &cell.value))
    }

    fn csv(&self) -> String {
        let keys =
            self.columns.iter().map(|column| column.key.to_owned()).filter(|key| !key.is_empty()).collect();
        let rows = self.rows.iter().map(|row| self.keyed(row).map(|(_, value)| csv_cell(value)).collect());
        std::iter::once(keys).chain(rows).map(|cells: Vec<String>| cells.join(",") + "\n").collect()
    }

    /// A row to a line, with its keys in the order of the columns.
    fn json(&self) -> String {
        let rows = self.rows.iter().map(|row| {
            let fields: Vec<_> =
                self.keyed(row).map(|(key, value)| format!("\"{key}\": {}", json(value))).collect();
            format!("\n  {{{}}}", fields.join(", "))
        });
        let rows = format!("[{}\n]", rows.collect::<Vec<_>>().join(","));
        let facts: String =
            self.facts.iter().map(|(key, value)| format!("\"{key}\": {},\n", json(value))).collect();
        if facts.is_empty() { rows + "\n" } else { format!("{{\n{facts}\"rows\": {rows}\n}}\n") }
    }
}

/// With escapes for all that could steer a terminal.
pub fn json(value: &Value) -> String {
    let text = value.to_string();
    let harmless = |(character, shown): (char, char)| match character == shown {
        true => character.to_string(),
        false => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    let shown = printable(&text);
    if shown == text { text } else { text.chars().zip(shown.chars()).map(harmless).collect() }
}

/// Text that a spreadsheet would take for a formula gets an apostrophe in front.
fn csv_cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => printable(text),
        other => return other.to_string(),
    };
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match text.contains([',', '"', ';']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

/// Cuts the middle, since a long name starts with its module and ends with the function.
fn shortened(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    let fitting = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let mut fits =
            |character: &char| room.checked_sub(character.width().unwrap_or(0)).map(|left| room = left);
        characters.take_while(|character| fits(character).is_some()).collect()
    };
    let (start, end) =
        (fitting(&mut text.chars(), room / 2), fitting(&mut text.chars().rev(), (room - 1) / 2));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

/// To stdout. A reader that has seen enough, as `head` does, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(names: &[&str]) -> Table {
        let columns =
            vec![Column::number("", "share"), Column::number("self", ""), Column::text("name", "name")];
        let row = |name: &&str| vec![Cell::percent(1, 8), Cell::new(-1, ""), Cell::text(name)];
        Table { rows: names.iter().map(row).collect(), ..Table::new(columns) }
    }

    #[test]
    fn names_stay_text_in_every_format() {
        let table = table(&["=cmd|' /C calc'!A0", " @a,\"b\"", "\x1b[2J\u{9b}"]);
        assert_eq!(table.csv(), "self,name\n-1,'=cmd|' /C calc'!A0\n-1,\"' @a,\"\"b\"\"\"\n-1,␛[2J�\n");
        assert!(table.aligned(None).ends_with("12.5%  ␛[2J�\n"));
        assert!(table.json().is_ascii());
        let read: Value = serde_json::from_str(&table.json()).unwrap();
        assert_eq!(read[2], serde_json::json!({"self": -1, "name": "\x1b[2J\u{9b}"}));
    }

    #[test]
    fn a_combining_mark_takes_no_column() {
        let columns = vec![Column::text("name", "name"), Column::number("self", "self")];
        let rows = vec![vec![Cell::text("cafe\u{301}"), Cell::new(1, "1")]];
        assert_eq!(Table { rows, ..Table::new(columns) }.aligned(None), "name  self\ncafe\u{301}     1\n");
    }

    #[test]
    fn only_a_terminal_cuts_names() {
        let name = format!("module::{}::function", "関".repeat(50));
        assert!(table(&[&name]).aligned(None).contains(&name));
        assert_eq!(table(&[&name]).aligned(Some(32)), "share  name\n12.5%  module::関関…関::function\n");
    }
}
