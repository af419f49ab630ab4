//! The lines of a text of any length, however it was saved.

use std::io::{ErrorKind, Read};

use anyhow::{Error, Result, anyhow, bail, ensure};

pub const MAX_LINE_BYTES: usize = 16 << 20;
pub const MAX_TEXT_FILE_BYTES: u64 = 16 << 30;
const CHUNK_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// The unread part of the buffer.
    start: usize,
    end: usize,
    number: u64,
    bytes_read: u64,
    follows_return: bool,
    is_at_end: bool,
    /// Until `rewind`, the buffer keeps all that was read.
    is_previewing: bool,
}

#[derive(Clone, Copy)]
pub struct TextLine<'a> {
    /// Without space at either end. It may be empty.
    pub text: &'a [u8],
    pub is_indented: bool,
    /// False if the file ends within it.
    pub is_whole: bool,
    pub number: u64,
}

impl TextLine<'_> {
    pub fn fault(&self, cause: impl std::fmt::Display) -> Error {
        anyhow!("line {}: {cause}", self.number)
    }

    pub fn is_comment(&self) -> bool {
        self.text.starts_with(b"#")
    }
}

impl<'a> Lines<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        let buffer = vec![0; CHUNK_BYTES];
        let (follows_return, is_at_end, is_previewing) = (false, false, true);
        Self {
            source,
            buffer,
            start: 0,
            end: 0,
            number: 0,
            bytes_read: 0,
            follows_return,
            is_at_end,
            is_previewing,
        }
    }

    pub fn offset_in_preview(&self) -> usize {
        self.start
    }

    /// Goes back to the first line. That works once.
    pub fn rewind(&mut self) {
        (self.start, self.number, self.follows_return, self.is_previewing) = (0, 0, false, false);
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<TextLine<'_>>> {
        let mut searched = 0;
        let (length, is_whole) = loop {
            if self.start < self.end
                && std::mem::take(&mut self.follows_return)
                && self.buffer[self.start] == b'\n'
            {
                self.start += 1;
            }
            let unread = &self.buffer[self.start..self.end];
            match memchr::memchr3(b'\n', b'\r', 0, &unread[searched..]) {
                Some(at) if unread[searched + at] == 0 => {
                    bail!("line {}: not text; the file is damaged, or is no profile", self.number + 1)
                }
                Some(at) => {
                    self.follows_return = unread[searched + at] == b'\r';
                    break (searched + at, true);
                }
                None if self.is_at_end && unread.is_empty() => return Ok(None),
                None if self.is_at_end => break (unread.len(), false),
                None => searched = unread.len(),
            }
            self.fill().map_err(|cause| anyhow!("line {}: {cause}", self.number + 1))?;
        };
        let line = &self.buffer[self.start..self.start + length];
        self.start += length + usize::from(is_whole);
        self.number += 1;
        // Joined files have a byte order mark in the middle, and DOS tools end a file with Ctrl-Z.
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let line = line.strip_suffix(b"\x1a").unwrap_or(line);
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        Ok(Some(TextLine { text: line.trim_ascii(), is_indented, is_whole, number: self.number }))
    }

    fn fill(&mut self) -> Result<()> {
        let is_short = self.end - self.start <= MAX_LINE_BYTES;
        ensure!(is_short, "longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
        if !self.is_previewing && self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + CHUNK_BYTES {
            self.buffer.resize(self.end + CHUNK_BYTES, 0);
        }
        let length = match self.source.read(&mut self.buffer[self.end..self.end + CHUNK_BYTES]) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        };
        (self.end, self.is_at_end) = (self.end + length, length == 0);
        self.bytes_read += length as u64;
        let limit = MAX_TEXT_FILE_BYTES;
        ensure!(self.bytes_read <= limit, "the text is over the limit of {} GiB", limit >> 30);
        Ok(())
    }
}

/// Enough of a text to find it by.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 40;
    let tail = &text[text.len().saturating_sub(SHOWN)..];
    let dots = if tail.len() < text.len() { "…" } else { "" };
    format!("'{dots}{}'", crate::profile::printable(&String::from_utf8_lossy(tail)))
}
