//! Reads a file, or what `perf record -o -` wrote, one record at a time.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::{Result, anyhow, bail, ensure};
use zstd::stream::raw::{Decoder, Operation};

use super::facts::Facts;
use super::layout::{BIG_ENDIAN_MAGIC, FILE_HEADER_BYTES, Fields, MAGIC, PIPE_HEADER_BYTES, feature, record};
use super::order::{RawRecord, Sorter};
use super::records::{self, Record};

const MAX_SECTION_BYTES: u64 = 256 << 20;
/// `perf record -z` may unpack to this much, and to `MAX_RATIO` times its size more.
const FREE_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 2000;
const CUT_SHORT: &str = "the perf.data file is cut short";

/// Calls `visit` with each record, in the order of time.
pub fn read(source: impl Read + Seek, visit: impl FnMut(&Facts, Record) -> Result<()>) -> Result<Facts> {
    let (facts, order, unpacked) = Default::default();
    let mut reader = Reader {
        source: BufReader::with_capacity(256 << 10, source),
        visit,
        facts,
        order,
        size: 0,
        offset: 0,
        fault_offset: 0,
        decoder: None,
        unpacked,
        unpacking_budget: FREE_UNPACKED_BYTES,
    };
    reader.run().map_err(|cause| anyhow!("at offset {}: {cause}", reader.fault_offset))?;
    Ok(reader.facts)
}

struct Reader<R, V> {
    source: BufReader<R>,
    visit: V,
    facts: Facts,
    order: Sorter,
    size: u64,
    offset: u64,
    /// Of what is being looked at.
    fault_offset: u64,
    decoder: Option<Decoder<'static>>,
    /// The start of a record that goes on in the next compressed one.
    unpacked: Vec<u8>,
    unpacking_budget: u64,
}

impl<R: Read + Seek, V: FnMut(&Facts, Record) -> Result<()>> Reader<R, V> {
    fn run(&mut self) -> Result<()> {
        self.size = self.source.seek(SeekFrom::End(0))?;
        let start = self.section(0, PIPE_HEADER_BYTES)?;
        ensure!(!start.starts_with(BIG_ENDIAN_MAGIC), "perf.data from a big-endian machine is not supported");
        ensure!(start.starts_with(MAGIC), "not a perf.data file");
        let is_pipe = Fields(&start[8..]).u64()? == PIPE_HEADER_BYTES;
        let end = if is_pipe { self.size } else { self.header()? };
        while self.offset < end {
            self.fault_offset = self.offset;
            self.next_record()?;
            ensure!(self.offset <= end, "a record runs past the end of the data");
        }
        ensure!(self.unpacked.is_empty() && !self.facts.events.is_empty(), CUT_SHORT);
        self.order.end();
        self.deliver()
    }

    /// Goes to the start of the records, and returns their end.
    fn header(&mut self) -> Result<u64> {
        let header = self.section(0, FILE_HEADER_BYTES)?;
        let header: [u64; 13] = bytemuck::pod_read_unaligned(&header);
        let [_, _, entry_size, events, events_size, data, data_size, _, _, features, ..] = header;
        ensure!(data_size > 0, "the perf.data file has no records: perf record did not finish it");
        ensure!(entry_size >= 80 && events_size % entry_size == 0, "its list of events is damaged");
        for entry in self.section(events, events_size)?.chunks(entry_size as usize) {
            let (attributes, ids) = entry.split_at(entry.len() - 16);
            let ids = self.section_named_by(ids)?;
            self.facts.add_event(attributes, &ids)?;
        }
        let end = data.saturating_add(data_size);
        let table = self.section(end, 16 * u64::from(features.count_ones()))?;
        for (number, entry) in (0..64).filter(|bit| features >> bit & 1 != 0).zip(table.chunks(16)) {
            if feature::READ.contains(&number) {
                let content = self.section_named_by(entry)?;
                self.facts.add_feature(number, &content)?;
            }
        }
        self.offset = self.source.seek(SeekFrom::Start(data))?;
        Ok(end)
    }

    fn section_named_by(&mut self, entry: &[u8]) -> Result<Vec<u8>> {
        let mut entry = Fields(entry);
        self.section(entry.u64()?, entry.u64()?)
    }

    fn section(&mut self, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.fault_offset = offset.min(self.size);
        ensure!(offset.saturating_add(size) <= self.size, CUT_SHORT);
        ensure!(size <= MAX_SECTION_BYTES, "a section is over the limit of {} MiB", MAX_SECTION_BYTES >> 20);
        self.offset = self.source.seek(SeekFrom::Start(offset))?;
        let mut bytes = vec![0; size as usize];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        ensure!(self.offset <= self.size, CUT_SHORT);
        Ok(self.source.read_exact(bytes)?)
    }

    fn skip(&mut self, size: u64) -> Result<()> {
        self.offset = self.offset.saturating_add(size);
        ensure!(self.offset <= self.size, CUT_SHORT);
        Ok(self.source.seek_relative(size as i64)?)
    }

    fn next_record(&mut self) -> Result<()> {
        let mut header = [0; 8];
        self.fill(&mut header)?;
        let (kind, misc, size) = split_header(&header)?;
        let mut body = vec![0; size];
        self.fill(&mut body)?;
        let mut fields = Fields(&body);
        match kind {
            // Their payloads follow them.
            record::TRACING_DATA => self.skip(fields.u32()?.into()),
            record::AUXTRACE => self.skip(fields.u64()?),
            record::COMPRESSED => self.unpack(&body),
            record::COMPRESSED2 => self.unpack(fields.u64().and_then(|size| fields.take(size))?),
            _ => self.take(kind, misc, body),
        }
    }

    fn unpack(&mut self, mut packed: &[u8]) -> Result<()> {
        const STEP: usize = 256 << 10;
        self.unpacking_budget += MAX_RATIO * packed.len() as u64;
        let mut decoder = self.decoder.take().map_or_else(Decoder::new, Ok)?;
        let mut unpacked = std::mem::take(&mut self.unpacked);
        loop {
            let kept = unpacked.len();
            unpacked.resize(kept + STEP, 0);
            let step = decoder.run_on_buffers(packed, &mut unpacked[kept..]);
            let step = step.map_err(|cause| anyhow!("its compressed data is damaged: {cause}"))?;
            unpacked.truncate(kept + step.bytes_written);
            packed.consume(step.bytes_read);
            let Some(left) = self.unpacking_budget.checked_sub(step.bytes_written as u64) else {
                bail!("it unpacks to over the limit of {MAX_RATIO} times its size");
            };
            self.unpacking_budget = left;
            let mut rest = &unpacked[..];
            while let Some((header, after)) = rest.split_first_chunk()
                && let (kind, misc, size) = split_header(header)?
                && let Some((body, after)) = after.split_at_checked(size)
            {
                self.take(kind, misc, body.into())?;
                rest = after;
            }
            unpacked.drain(..unpacked.len() - rest.len());
            if packed.is_empty() && step.bytes_written < STEP {
                (self.decoder, self.unpacked) = (Some(decoder), unpacked);
                return Ok(());
            }
        }
    }

    fn take(&mut self, kind: u32, misc: u16, body: Vec<u8>) -> Result<()> {
        let mut fields = Fields(&body);
        match kind {
            record::ATTR => {
                let size = Fields(&body).u64()? >> 32;
                self.facts.add_event(fields.take(size)?, fields.0)?;
            }
            record::FEATURE => self.facts.add_feature(fields.u64()?, fields.0)?,
            record::BUILD_ID => self.facts.add_build_id(misc, &body)?,
            record::FINISHED_ROUND => self.order.end_round(),
            _ if records::is_needed(kind) => {
                let (event, time_ns) = self.facts.event_and_time(kind == record::SAMPLE, &body)?;
                // Unless all records have times, the file's order is the best there is.
                let time_ns = time_ns.filter(|_| self.facts.events[0].has_trailers).unwrap_or(0);
                self.order.push(time_ns, RawRecord { offset: self.fault_offset, event, kind, misc, body });
            }
            _ => ensure!((1..256).contains(&kind), "record type {kind} is not known"),
        }
        self.deliver()
    }

    fn deliver(&mut self) -> Result<()> {
        while let Some(RawRecord { offset, event, kind, misc, body }) = self.order.pop() {
            let current = std::mem::replace(&mut self.fault_offset, offset);
            if let Some(record) = records::parse(&self.facts, event, kind, misc, &body)? {
                (self.visit)(&self.facts, record)?;
            }
            self.fault_offset = current;
        }
        Ok(())
    }
}

/// The type, the flags, and the size of the rest.
fn split_header(header: &[u8; 8]) -> io::Result<(u32, u16, usize)> {
    let word = u64::from_le_bytes(*header);
    let size = (word >> 48).checked_sub(8).ok_or_else(|| io::Error::other("a record's size is damaged"))?;
    Ok((word as u32, (word >> 32) as u16, size as usize))
}
