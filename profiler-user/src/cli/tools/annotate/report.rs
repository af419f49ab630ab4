//! Prints listings: a table for each function and file, or for scripts one table of all.

use anyhow::Result;
use profiler_profiles::{Frame, Profile, SelfAndTotal};
use profiler_service::source::{Listing, SourceLine};
use serde_json::{Value, json};

use super::assembly::{Code, TimedInstruction};
use crate::cli::terminal::say;
use crate::cli::tools::table::{self, Cell, Column, Table, TableFormat};
use crate::cli::tools::top::{SELF_AND_TOTAL, table_of};
use crate::cli::tools::words::{self, Whole};

pub struct Report {
    whole: Whole,
    format: TableFormat,
    /// For CSV and JSON.
    all: Table,
    functions: Vec<Value>,
}

/// What the rows of one table have in common.
#[derive(Clone, Copy)]
struct Subject<'a> {
    frame: &'a Frame<'a>,
    file: &'a str,
}

impl Report {
    pub fn new(profile: &Profile, format: TableFormat) -> Self {
        let whole = Whole { kind: words::shown_type(profile), value: profile.total() };
        Self {
            whole,
            format,
            all: Table { facts: words::facts(profile), ..new_table() },
            functions: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        frame: &Frame,
        time: SelfAndTotal,
        listings: Vec<Listing>,
        mut code: Code,
    ) -> Result<()> {
        let (mut notes, mut tables) = (code.notes.clone(), Vec::new());
        for listing in listings {
            let mut table = new_table();
            table.above.extend(listing.found.or(Some(listing.file.clone())).filter(|path| !path.is_empty()));
            table.above.extend(listing.notes.clone());
            notes.extend(listing.notes);
            self.add_lines(&mut table, Subject { frame, file: &listing.file }, listing.lines, &mut code);
            tables.push(table);
        }
        // The instructions that are left are from files without samples.
        while let Some(file) = code.lines.keys().next().map(|(file, _)| file.clone()) {
            let mut table = new_table();
            table.above.extend(Some(file.clone()).filter(|path| !path.is_empty()));
            self.add_lines(&mut table, Subject { frame, file: &file }, Vec::new(), &mut code);
            tables.push(table);
        }
        if self.format == TableFormat::Table {
            let heading = [self.heading(frame, time)].into_iter().chain(code.notes);
            tables[0].above.splice(..0, heading);
            for (index, table) in tables.iter().enumerate() {
                table::print(if index + self.functions.len() > 0 { "\n" } else { "" })?;
                table.print(self.format)?;
            }
        } else {
            self.all.rows.extend(tables.into_iter().flat_map(|table| table.rows));
        }
        if self.format == TableFormat::Csv {
            notes.iter().for_each(|note| say(format!("{}: {note}", frame.name)));
        }
        let SelfAndTotal { own, total } = time;
        self.functions.push(
            json!({"function": frame.name, "binary": frame.binary, "self": own, "total": total, "notes": notes}),
        );
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.format == TableFormat::Table {
            return Ok(());
        }
        self.all.facts.insert("functions".into(), self.functions.into());
        self.all.print(self.format)
    }

    fn heading(&self, frame: &Frame, time: SelfAndTotal) -> String {
        let [own, total] = [time.own, time.total].map(|value| {
            let share = 100.0 * value as f64 / self.whole.value as f64;
            format!("{} ({share:.1}%)", words::amount(value, &self.whole.kind))
        });
        let binary = if frame.binary.is_empty() { String::new() } else { format!(" in {}", frame.binary) };
        format!("{}{binary}: {own} self, {total} total", frame.name)
    }

    /// Takes the file's instructions out of `code`.
    fn add_lines(&self, table: &mut Table, subject: Subject, mut lines: Vec<SourceLine>, code: &mut Code) {
        let with_code = code.lines.keys().filter(|(file, _)| file == subject.file);
        lines.extend(with_code.map(|&(_, number)| SourceLine {
            number,
            time: SelfAndTotal::default(),
            text: None,
        }));
        lines.sort_by_key(|line| line.number);
        lines.dedup_by_key(|line| line.number);
        let mut previous = None;
        for SourceLine { number, time, text } in lines {
            let has_gap = previous.is_some_and(|previous| previous + 1 < number) && text.is_some();
            if has_gap && self.format == TableFormat::Table {
                table.rows.push(self.row(
                    subject,
                    SelfAndTotal::default(),
                    Cell::text("⋮"),
                    Cell::text(""),
                    None,
                ));
            }
            previous = text.as_ref().map(|_| number);
            let known = Some(number).filter(|&number| number != 0);
            let line = Cell::new(known, known.map_or("?".into(), |number| number.to_string()));
            let source = Cell::new(text.clone(), text.unwrap_or_default());
            table.rows.push(self.row(subject, time, line, source, None));
            for instruction in code.lines.remove(&(subject.file.into(), number)).unwrap_or_default() {
                let inlined =
                    instruction.inlined.as_ref().map_or(String::new(), |place| format!("  # {place}"));
                let text = format!("    {:>8x}:  {:<32}{inlined}", instruction.address, instruction.text);
                let (line, source) = (Cell::new(known, ""), Cell::new(Value::Null, text.trim_end()));
                table.rows.push(self.row(subject, instruction.time, line, source, Some(&instruction)));
            }
        }
    }

    fn row(
        &self,
        Subject { frame, file }: Subject,
        time: SelfAndTotal,
        line: Cell,
        source: Cell,
        instruction: Option<&TimedInstruction>,
    ) -> Vec<Cell> {
        let address = Cell::new(instruction.map(|it| format!("{:#x}", it.address)), "");
        let instruction = Cell::new(instruction.map(|it| it.text.as_str()), "");
        let [function, binary, file] = [&frame.name, frame.binary, file].map(Cell::text);
        let mut row = self
            .whole
            .row(&[time.own, time.total], [function, binary, file, line, source, address, instruction]);
        // Blanks let the lines that have time stand out.
        for (cells, value) in row.chunks_mut(2).zip([time.own, time.total]) {
            if value == 0 {
                cells.iter_mut().for_each(Cell::hide);
            }
        }
        row
    }
}

fn new_table() -> Table {
    let for_scripts = |key| Column::text(key, "");
    let (line, source) = (Column::number("line", "line"), Column::text("source", "source"));
    let [function, binary, file, address, instruction] =
        ["function", "binary", "file", "address", "instruction"].map(for_scripts);
    table_of(SELF_AND_TOTAL, [function, binary, file, line, source, address, instruction])
}
