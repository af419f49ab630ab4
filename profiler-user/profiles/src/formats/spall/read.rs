//! Reads versions 3 and 1, as a stream.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::layout::{BEGIN, BUFFER_HEADER_BYTES, END, Named, SKIP, VERSION, is_spall};
use super::sums::Sums;
use crate::profile::timeline::Timeline;

/// Zeros read as empty buffers.
const MAX_EMPTY_BUFFERS: u32 = 1 << 20;

/// The profile has each span's own time. Spans that are still open end with their thread's last event.
pub fn read(source: impl Read, keeps_times: bool) -> Result<Timeline> {
    let source = BufReader::with_capacity(256 << 10, source);
    let mut reader =
        Reader { source, offset: 0, event_offset: 0, tick_ns: 1.0, sums: Sums::new(keeps_times) };
    reader.stream().map_err(|cause| anyhow!("at offset {}: {cause}", reader.event_offset))?;
    reader.sums.finish()
}

struct Reader<R> {
    source: BufReader<R>,
    offset: u64,
    event_offset: u64,
    tick_ns: f64,
    sums: Sums,
}

impl<R: Read> Reader<R> {
    fn stream(&mut self) -> Result<()> {
        ensure!(is_spall(&self.bytes::<8>()?), "not a Spall file");
        let (version, scale, _) = (self.u64()?, f64::from_bits(self.u64()?), self.u64()?);
        ensure!([1, VERSION].contains(&version), "Spall version {version} is not known; 1 and {VERSION} are");
        ensure!(scale.is_finite() && scale > 0.0, "the timestamp scale is {scale}");
        self.tick_ns = if version == 1 { scale * 1000.0 } else { scale };
        let mut empty_buffers = 0;
        while !self.source.fill_buf()?.is_empty() {
            let start = self.offset;
            self.event_offset = start;
            if version == 1 { self.old_event() } else { self.buffer() }?;
            let is_empty = version != 1 && self.offset - start == BUFFER_HEADER_BYTES as u64;
            empty_buffers = if is_empty { empty_buffers + 1 } else { 0 };
            ensure!(
                empty_buffers <= MAX_EMPTY_BUFFERS,
                "it is over the limit of {MAX_EMPTY_BUFFERS} empty buffers in a row"
            );
        }
        Ok(())
    }

    fn buffer(&mut self) -> Result<()> {
        let (size, tid, pid, _) = (self.u32()?, self.u32()?, self.u32()?, self.u64()?);
        let (lane, end) = (self.sums.lane(pid, tid)?, self.offset + u64::from(size));
        while self.offset < end {
            self.event_offset = self.offset;
            match self.bytes::<1>()?[0] {
                BEGIN => self.time().and_then(|time_ns| self.begin(lane, time_ns))?,
                END => self.time().and_then(|time_ns| self.sums.end(lane, time_ns))?,
                SKIP => self.skip()?,
                kind if kind == Named::Process as u8 => self.name(lane, Named::Process)?,
                kind if kind == Named::Thread as u8 => self.name(lane, Named::Thread)?,
                kind => bail!("event type {kind} is not known"),
            }
            ensure!(self.offset <= end, "an event runs past the end of its buffer");
        }
        Ok(())
    }

    /// Version 1 has no buffers: every event names its thread.
    fn old_event(&mut self) -> Result<()> {
        let [kind] = self.bytes()?;
        ensure!([BEGIN, END].contains(&kind), "event type {kind} is not known");
        if kind == BEGIN {
            let [_category] = self.bytes()?;
        }
        let (pid, tid, time) = (self.u32()?, self.u32()?, f64::from_bits(self.u64()?));
        let (lane, time_ns) = (self.sums.lane(pid, tid)?, self.scaled(time)?);
        if kind == BEGIN { self.begin(lane, time_ns) } else { self.sums.end(lane, time_ns) }
    }

    fn begin(&mut self, lane: usize, time_ns: u64) -> Result<()> {
        let [name, arguments] = self.bytes()?.map(usize::from);
        let mut text = [0; 510];
        self.fill(&mut text[..name + arguments])?;
        self.sums.begin(lane, time_ns, &text[..name], &text[name..name + arguments])
    }

    fn name(&mut self, lane: usize, named: Named) -> Result<()> {
        let mut name = vec![0; self.bytes::<1>()?[0].into()];
        self.fill(&mut name)?;
        self.sums.name(lane, named, &name);
        Ok(())
    }

    fn skip(&mut self) -> Result<()> {
        let size = self.u32()?.into();
        self.offset += size;
        ensure!(io::copy(&mut self.source.by_ref().take(size), &mut io::sink())? == size, CUT_SHORT);
        Ok(())
    }

    fn time(&mut self) -> Result<u64> {
        match self.u64()? {
            // A float would round it.
            time if self.tick_ns == 1.0 && time <= i64::MAX as u64 => Ok(time),
            time => self.scaled(time as f64),
        }
    }

    fn scaled(&self, time: f64) -> Result<u64> {
        let time_ns = Some((time * self.tick_ns).round()).filter(|it| (0.0..i64::MAX as f64).contains(it));
        time_ns.map(|time_ns| time_ns as u64).context("a timestamp is out of range")
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.source.read_exact(bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => anyhow!(CUT_SHORT),
            _ => cause.into(),
        })
    }
}

const CUT_SHORT: &str = "the Spall file is cut short";
