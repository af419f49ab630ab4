//! jitdump: timed binary records, in a file that the runtime maps so that profilers notice it.

use std::io;

use bytes::Buf;

use super::history::{History, JitName, MAX_NAME_BYTES};
use super::write_time::WriteTime;
use crate::binary::ForeignFile;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
/// The header's flag for times that come from the processor's counter.
const COUNTER_TIMES: u64 = 1;
const PREFIX_BYTES: u64 = 16;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const MAX_RECORDS: u64 = 1 << 24;

pub struct Dump {
    pub history: History,
    file: ForeignFile,
    /// 0 until the header is read.
    read_to: u64,
    records: u64,
    has_our_clock: bool,
    latest_ns: u64,
}

impl Dump {
    pub fn new(file: ForeignFile) -> Self {
        Self { history: History::default(), file, read_to: 0, records: 0, has_our_clock: false, latest_ns: 0 }
    }

    pub fn reaches(&self, time_ns: u64) -> bool {
        self.read_to > 0 && (!self.has_our_clock || self.latest_ns > time_ns)
    }

    pub fn read(&mut self, checked_ns: u64) -> io::Result<()> {
        let stamp = self.file.stamp_now()?;
        if stamp.size <= self.read_to {
            return Ok(());
        }
        let written = WriteTime::of(stamp, checked_ns);
        let mut buffer = [0; 64 + MAX_NAME_BYTES];
        while !self.history.is_full() {
            let filled = self.file.read_at(&mut buffer, self.read_to)?;
            let taken = match self.read_to {
                0 => self.take_header(&buffer[..filled]),
                _ => self.take_record(&buffer[..filled], stamp.size, written),
            };
            if taken.is_none() {
                break;
            }
        }
        self.file.forget_chunk();
        Ok(())
    }

    fn take_header(&mut self, start: &[u8]) -> Option<()> {
        let header = start.first_chunk::<HEADER_BYTES>()?;
        let [magic, _version, length, ..] = bytemuck::pod_read_unaligned::<[u32; 10]>(header);
        let [.., flags] = bytemuck::pod_read_unaligned::<[u64; 5]>(header);
        if magic != MAGIC || (length as usize) < HEADER_BYTES {
            return None;
        }
        (self.read_to, self.has_our_clock) = (length.into(), flags & COUNTER_TIMES == 0);
        Some(())
    }

    /// `None` at a record that is not whole yet.
    fn take_record(&mut self, mut prefix: &[u8], file_size: u64, written: WriteTime) -> Option<()> {
        let (kind, length) = (prefix.try_get_u32_le().ok()?, u64::from(prefix.try_get_u32_le().ok()?));
        let time_ns = prefix.try_get_u64_le().ok()?;
        if length < PREFIX_BYTES || self.read_to + length > file_size {
            return None;
        }
        self.read_to += length;
        self.records += 1;
        if self.records > MAX_RECORDS {
            self.history.give_up();
        }
        // A record cannot be from after it was written.
        self.has_our_clock &= time_ns <= profiler_support::clock::monotonic_ns();
        self.latest_ns = self.latest_ns.max(time_ns);
        let written_ns =
            if self.has_our_clock { time_ns..time_ns } else { written.after_ns..written.before_ns };
        let body = &prefix[..prefix.len().min((length - PREFIX_BYTES) as usize)];
        if let Some((start, size, name)) = self.code_in(kind, body, written_ns.end) {
            self.history.add(start, size, &name, written_ns);
        }
        Some(())
    }

    fn code_in(&self, kind: u32, mut body: &[u8], time_ns: u64) -> Option<(u64, u64, Vec<u8>)> {
        let mut word = || body.try_get_u64_le().ok();
        let (_process_and_thread, _virtual_address, address) = (word()?, word()?, word()?);
        match kind {
            LOAD => {
                let (size, _index) = (word()?, word()?);
                let name = body.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())?;
                Some((address, size, name.into()))
            }
            MOVE => match self.history.name(address, time_ns) {
                JitName::Known(name) => Some((word()?, word()?, name.into())),
                _ => None,
            },
            _ => None,
        }
    }
}
