//! What the writer of a timeline format is told.

use std::io;
use std::ops::Range;

use crate::profile::timeline::TimeScale;

/// What a span is called. All of it is printable.
pub struct Title {
    pub name: String,
    /// The file name of a frame's binary.
    pub binary: String,
    /// What a program said about a span of its own.
    pub arguments: String,
}

/// Lanes are numbered in the order in which they are added. In each, time never goes back and every span ends.
pub trait Sink {
    /// The spans that follow refer to these titles by index.
    fn start_part(&mut self, scale: TimeScale, titles: Vec<Title>);

    fn add_lane(&mut self, pid: u32, tid: u32);

    /// It comes before a lane's first span, and again after an `exec` or a change of name.
    fn name(&mut self, lane: usize, process: Option<&str>, thread: Option<&str>) -> io::Result<()>;

    /// The mark is for a format that we read back. It is empty but for the outermost span of a sample.
    fn begin(&mut self, lane: usize, time_ns: u64, title: u32, mark: &str) -> io::Result<()>;

    fn end(&mut self, lane: usize, time_ns: u64, title: u32) -> io::Result<()>;

    /// The open spans stand for `length_ns`, and are drawn over a stretch that may be a little longer or shorter.
    fn sample(&mut self, _lane: usize, _drawn_ns: Range<u64>, _length_ns: u64) -> io::Result<()> {
        Ok(())
    }
}
