//! `/tmp/perf-PID.map`: lines of `START SIZE name`, in hexadecimal, with no times.

use std::io::{self, BufRead, BufReader, Read};

use super::history::{History, MAX_NAME_BYTES};
use super::write_time::WriteTime;
use crate::binary::ForeignFile;

/// Over the process's life, however often it writes the file anew.
const MAX_BYTES_READ: u64 = 1 << 30;
/// A longer line is taken to end here, so that an unfinished one is never long to read again.
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct PerfMap {
    pub history: History,
    read_to: u64,
    bytes_read: u64,
    /// The last line read and where it began, to notice a file that was written anew.
    last_line: (u64, Vec<u8>),
}

impl PerfMap {
    /// A line without its end waits for the next call, unless this is the last.
    pub fn read(&mut self, file: &ForeignFile, checked_ns: u64, is_last: bool) -> io::Result<()> {
        let size = file.facts.stamp.size;
        let mut there_now = vec![0; self.last_line.1.len()];
        let filled = if there_now.is_empty() { 0 } else { file.read_at(&mut there_now, self.last_line.0)? };
        if there_now[..filled] != self.last_line.1 {
            (self.read_to, self.last_line) = Default::default();
        }
        if size <= self.read_to || self.history.is_full() {
            return Ok(());
        }
        if self.bytes_read.saturating_add(size - self.read_to) > MAX_BYTES_READ {
            self.history.give_up();
            return Ok(());
        }
        let stamp = file.stamp_now()?;
        let (written, is_at_rest) = (WriteTime::of(stamp, checked_ns), stamp.size == size);
        let mut reader = BufReader::new(file.reader(self.read_to).take(size - self.read_to));
        while !self.history.is_full()
            && let Some((line, length)) = next_line(&mut reader, is_last)?
        {
            let is_newest = is_at_rest && self.read_to + length == size;
            let after_ns = if is_newest { written.last_write_after_ns } else { written.after_ns };
            if let Some((start, size, name)) = parse_line(&line) {
                self.history.add(start, size, name, after_ns..written.before_ns);
            }
            self.last_line = (self.read_to, line);
            self.read_to += length;
            self.bytes_read += length;
        }
        self.bytes_read += size - self.read_to;
        Ok(())
    }
}

/// The start of the line, and its whole length.
fn next_line(reader: &mut impl BufRead, end_is_optional: bool) -> io::Result<Option<(Vec<u8>, u64)>> {
    const KEPT: usize = MAX_NAME_BYTES + 64;
    let mut line = Vec::new();
    let length = reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
    let is_whole = line.ends_with(b"\n") || length == MAX_LINE_BYTES || end_is_optional && length > 0;
    line.truncate(KEPT);
    line.shrink_to(KEPT);
    Ok(is_whole.then_some((line, length)))
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, rest) = number(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))?;
    let (size, name) = number(rest)?;
    Some((start, size, name.trim_ascii())).filter(|(_, _, name)| !name.is_empty())
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = str::from_utf8(digits).ok()?;
    let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}
