//! Writes spans into a buffer for each lane.

use std::io::{self, Write};

use super::layout::{Buffer, Named, stream_header};
use crate::formats::spans::{Sink, Title, lay_out};
use crate::profile::timeline::{TimeScale, Timeline};

const BUFFER_BYTES: usize = 256 << 10;
/// Of all threads' buffers together.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    out.write_all(&stream_header(1.0))?;
    let mut writer = Writer { out, titles: Vec::new(), buffers: Vec::new(), added_bytes: 0 };
    lay_out(parts, &mut writer)?;
    writer.drain_all()
}

struct Writer<W> {
    out: W,
    /// Names and arguments.
    titles: Vec<(String, String)>,
    buffers: Vec<Buffer>,
    /// Since all buffers were last emptied.
    added_bytes: usize,
}

impl<W: Write> Writer<W> {
    fn drain(&mut self, lane: usize) -> io::Result<()> {
        self.buffers[lane].drain(|bytes| self.out.write_all(bytes))
    }

    fn drain_all(&mut self) -> io::Result<()> {
        self.added_bytes = 0;
        for lane in 0..self.buffers.len() {
            self.drain(lane)?;
            self.buffers[lane].release_memory();
        }
        Ok(())
    }

    fn keep_within_bounds(&mut self, lane: usize, size_before: usize) -> io::Result<()> {
        let size = self.buffers[lane].size();
        self.added_bytes += size - size_before;
        if self.added_bytes > MAX_BUFFERED_BYTES {
            self.drain_all()
        } else if size > BUFFER_BYTES {
            self.drain(lane)
        } else {
            Ok(())
        }
    }
}

impl<W: Write> Sink for Writer<W> {
    fn start_part(&mut self, _: TimeScale, titles: Vec<Title>) {
        self.titles = titles.into_iter().map(|title| (title.name, title.binary + &title.arguments)).collect();
    }

    fn add_lane(&mut self, pid: u32, tid: u32) {
        self.buffers.push(Buffer::new(pid, tid, 0));
    }

    fn name(&mut self, lane: usize, process: Option<&str>, thread: Option<&str>) -> io::Result<()> {
        // Each name would move all that the buffer holds.
        if self.buffers[lane].has_spans() {
            self.drain(lane)?;
        }
        if let Some(process) = process {
            self.buffers[lane].name(Named::Process, process);
        }
        if let Some(thread) = thread {
            self.buffers[lane].name(Named::Thread, thread);
        }
        Ok(())
    }

    fn begin(&mut self, lane: usize, time_ns: u64, title: u32, mark: &str) -> io::Result<()> {
        let (buffer, (name, arguments)) = (&mut self.buffers[lane], &self.titles[title as usize]);
        let size_before = buffer.size();
        if mark.is_empty() {
            buffer.begin(time_ns, name, arguments);
        } else {
            buffer.begin(time_ns, name, &[mark, arguments].concat());
        }
        self.keep_within_bounds(lane, size_before)
    }

    fn end(&mut self, lane: usize, time_ns: u64, _: u32) -> io::Result<()> {
        let size_before = self.buffers[lane].size();
        self.buffers[lane].end(time_ns);
        self.keep_within_bounds(lane, size_before)
    }
}
