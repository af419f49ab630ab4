//! The rows of `profiler top --lines`.

use std::cmp::Reverse;
use std::collections::HashMap;

use profiler_profiles::{FrameTable, Place, Places, Profile, SelfAndTotal};

use super::table::{Cell, Column};

/// A line counts as one in all the functions and binaries that it was compiled into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key<'a> {
    Line(&'a str, usize),
    /// The frame, for samples without a line. So the self times still add up to the whole.
    Function(u32),
}

pub fn columns() -> [Column; 5] {
    let (location, function) = (Column::text("location", "line"), Column::text("function", "function"));
    [location, Column::text("file", ""), Column::number("line", ""), function, Column::text("binary", "")]
}

/// In the order of files and lines. Each line is shown with the function that spends most time on it.
pub fn rows(profile: &Profile) -> Vec<(SelfAndTotal, [Cell; 5])> {
    let table = FrameTable::new(profile);
    let mut by_frame: Vec<_> =
        Places::new(profile, &table, |place| Some((key(place), place.frame))).sums().collect();
    by_frame.sort_by_key(|&((_, frame), time)| {
        (time.own.unsigned_abs(), time.total.unsigned_abs(), Reverse(frame))
    });
    let heaviest_frames: HashMap<_, _> =
        by_frame.into_iter().map(|(key_and_frame, _)| key_and_frame).collect();
    let mut lines: Vec<_> = Places::new(profile, &table, |place| Some(key(place))).sums().collect();
    lines.sort_by_key(|&(key, _)| key);
    let rows = lines.into_iter().map(|(key, time)| {
        let frame = &table.frames[heaviest_frames[&key] as usize];
        let (file, line) = match key {
            Key::Line(file, line) => (Some(file), Some(line)),
            Key::Function(_) => (None, None),
        };
        let location = file.zip(line).map(|(file, line)| format!("{file}:{line}"));
        let location = Cell::new(location.clone(), location.unwrap_or("(no line)".into()));
        let [function, binary] = [&frame.name, frame.binary].map(Cell::text);
        (time, [location, Cell::new(file, ""), Cell::new(line, ""), function, binary])
    });
    rows.collect()
}

fn key(place: Place) -> Key {
    match place.line_number() {
        0 => Key::Function(place.frame),
        line => Key::Line(place.file, line),
    }
}
