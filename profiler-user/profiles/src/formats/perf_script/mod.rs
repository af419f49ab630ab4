//! The text that `perf script` prints: for each sample a header, then its frames, leaf first.

mod frames;
mod summary;
mod syntax;

use anyhow::Result;
use frames::{KnownFrame, Rows};
use summary::Summary;
use syntax::{FrameLine, Header, is_ids};

use super::options::ReadOptions;
use super::text::{Lines, TextLine, quoted};
use crate::profile::{MAX_DEPTH, Profile};

/// No text above the first sample is longer, comments aside.
const MAX_HEADER_LINES: usize = 1000;

pub fn fits(line: &[u8]) -> bool {
    let is_frame =
        |frame: FrameLine| frame.binary.is_some() || frame.address > 0xff && !frame.symbol.is_empty();
    !super::folded::fits(line) && FrameLine::parse(line).is_some_and(is_frame)
        || Header::parse(line).is_some_and(|header| header.time_ns.is_some() || header.rest.is_empty())
}

#[derive(Default)]
struct Reader {
    rows: Rows,
    summary: Summary,
    open: Option<Open>,
    stack: Vec<u32>,
    /// Positions in `stack`.
    inlined: Vec<usize>,
    follows_gap: bool,
    /// What the text has had so far, by which a damaged line is told from another choice of fields.
    has_full_headers: bool,
    has_binaries: bool,
    has_data: bool,
    header_lines: usize,
}

/// A sample whose frames may not all have come.
struct Open {
    label_set: u32,
    period: i64,
    /// False for another event's sample.
    is_wanted: bool,
    /// The frame on its header's line, which a call chain would repeat.
    own_frame: Option<u32>,
}

pub fn read(mut lines: Lines, options: &ReadOptions, warnings: &mut Vec<String>) -> Result<Profile> {
    let mut reader = Reader { summary: Summary::new(options), follows_gap: true, ..Reader::default() };
    while let Some(line) = lines.next()? {
        if !line.text.is_empty() {
            reader.add(line).map_err(|cause| line.fault(cause))?;
        }
        reader.follows_gap = line.text.is_empty() || line.is_comment();
    }
    reader.close()?;
    let mut profile = reader.summary.finish(reader.rows.builder, warnings)?;
    profile.compact();
    Ok(profile)
}

impl Reader {
    #[inline]
    fn add(&mut self, line: TextLine) -> Result<()> {
        match self.rows.known_frame(line.text).filter(|_| self.open.is_some()) {
            Some(frame) => self.push(frame),
            None => self.add_new(line),
        }
    }

    fn add_new(&mut self, line: TextLine) -> Result<()> {
        let text = line.text;
        if let Some(header) =
            Header::parse(text).filter(|header| header.time_ns.is_some() || !line.is_comment())
        {
            // A name in generated code may look like a header without a time.
            let may_be_frame =
                header.time_ns.is_none() && line.is_indented && !self.follows_gap && self.open.is_some();
            if !may_be_frame || FrameLine::parse(header.rest).is_some() {
                let is_cut = !line.is_whole && self.has_data && !self.ends_in_whole_frame(&header);
                anyhow::ensure!(!is_cut, "the file ends within a sample, at {}", quoted(text));
                (self.has_full_headers, self.has_data) = (true, true);
                return self.begin(&header);
            }
        }
        if line.is_comment() {
            self.summary.add_comment(text);
            return Ok(());
        }
        let may_be_header = !self.has_full_headers && !line.is_indented && self.follows_gap;
        if let Some(frame) = FrameLine::parse(text).filter(|_| self.open.is_some() && !may_be_header) {
            if frame.binary.is_none() && self.has_binaries && !line.is_whole {
                anyhow::bail!("the file ends within a frame, at {}", quoted(text));
            }
            self.has_binaries |= frame.binary.is_some();
            self.has_data = true;
            let frame = self.rows.add_frame(text, &frame);
            return self.rows.builder.check(0).and_then(|()| self.push(frame));
        }
        if !self.has_full_headers && !line.is_indented && (may_be_header || !self.has_data) {
            self.header_lines += usize::from(!self.has_data);
            anyhow::ensure!(self.header_lines <= MAX_HEADER_LINES, "no sample of perf script has come yet");
            return self.begin(&Header::bare(text));
        }
        let is_passed_over = !self.has_data || is_aside(text) || line.is_indented && is_source_line(text);
        let cause = if line.is_whole {
            "neither a sample nor a frame of perf script:"
        } else {
            "the file ends within"
        };
        anyhow::ensure!(is_passed_over, "{cause} {}", quoted(text));
        Ok(())
    }

    fn ends_in_whole_frame(&self, header: &Header) -> bool {
        let has_event = !header.event.is_empty() || !self.summary.names_events();
        has_event && FrameLine::parse(header.rest).is_some_and(|it| it.binary.is_some() || !self.has_binaries)
    }

    #[inline]
    fn push(&mut self, frame: KnownFrame) -> Result<()> {
        if frame.is_inlined {
            self.inlined.push(self.stack.len());
        }
        self.stack.push(frame.location);
        if self.stack.len() > MAX_DEPTH { self.rows.builder.check(self.stack.len()) } else { Ok(()) }
    }

    fn begin(&mut self, header: &Header) -> Result<()> {
        self.close()?;
        // `--show-mmap-events` and the like.
        if header.event.starts_with(b"PERF_RECORD_") || header.rest.starts_with(b"PERF_RECORD_") {
            return Ok(());
        }
        let own_frame = self.rows.known_frame(header.rest).or_else(|| {
            let frame = FrameLine::parse(header.rest).filter(|frame| !frame.symbol.contains(&b'='))?;
            self.has_binaries |= frame.binary.is_some();
            Some(self.rows.add_frame(header.rest, &frame))
        });
        let is_bare = header.time_ns.is_none() && header.event.is_empty();
        self.open = Some(Open {
            label_set: self.rows.label_set(header.task),
            period: header.period.unwrap_or(0),
            is_wanted: is_bare || self.summary.add_sample(header),
            own_frame: own_frame.map(|frame| frame.location),
        });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let has_frames = !self.stack.is_empty();
        // A bare line without frames was a title above the data.
        let has_samples = self.summary.has_samples() || self.has_data && !self.has_full_headers;
        if let Some(open) = self.open.take().filter(|open| open.is_wanted && (has_frames || has_samples)) {
            self.rows.place_inlined(&mut self.stack, &self.inlined);
            self.stack.extend(open.own_frame.filter(|_| !has_frames));
            self.rows.builder.add(&mut self.stack, open.label_set, &[1, open.period])?;
        }
        self.stack.clear();
        self.inlined.clear();
        Ok(())
    }
}

/// What perf says on stderr, which often lands in the same file.
fn is_aside(text: &[u8]) -> bool {
    let starts = [
        "Warning:",
        "Failed to open ",
        "Processed ",
        "Check IO/CPU overload",
        "no symbols found",
        "[ perf ",
        "PERF_RECORD_",
    ];
    starts.iter().any(|start| text.starts_with(start.as_bytes()))
}

/// `--fields +srcline` prints `file.c:12` or `libc.so[1f00]` below each frame.
fn is_source_line(text: &[u8]) -> bool {
    let text = text.strip_suffix(b" (inlined)").unwrap_or(text);
    let line = text.rsplit(|&byte| byte == b':').next().filter(|line| line.len() < text.len());
    text.ends_with(b"]") || line.is_some_and(|line| line == b"?" || is_ids(line))
}
