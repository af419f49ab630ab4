//! The bytes of the header and of each record that we write.

use std::io::{self, Write};
use std::ops::Range;

use profiler_support::arch::Arch;
use profiler_support::clock::SECOND_NS;

use super::addresses::{EMBEDDED_BYTES, embedded_address};
use super::layout::{
    FILE_HEADER_BYTES, KIND_SHIFT, MAGIC, WRITER, attr, context, feature, field, misc, record,
};
use super::records::KINDS;
use crate::profile::timeline::{Tick, Timeline};
use crate::profile::{CodeKind, printable};

/// perf 6.1 refuses more.
const ATTRIBUTES_BYTES: u64 = 128;
const MAX_TEXT_BYTES: usize = 4095;
const NO_TICK: Tick = Tick { time_ns: 0, weight: 0, pid: u32::MAX, tid: 0, cpu: 0, stack: 0 };

pub struct Mapped<'a> {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub build_id: Vec<u8>,
    pub path: &'a str,
}

pub struct Encoder<W> {
    out: W,
    body: Vec<u8>,
    pub written_bytes: u64,
}

impl<W: Write> Encoder<W> {
    pub fn new(out: W) -> Self {
        Self { out, body: Vec::new(), written_bytes: 0 }
    }

    pub fn sample(&mut self, tick: &Tick, chain: &[u64]) -> io::Result<()> {
        self.words(&[chain[1], ids(tick), tick.time_ns, tick.cpu.into(), tick.weight, chain.len() as u64]);
        self.words(chain);
        self.finish(record::SAMPLE, if chain[0] == context::KERNEL { misc::KERNEL } else { misc::USER }, None)
    }

    pub fn name(&mut self, tick: &Tick, name: &str) -> io::Result<()> {
        self.words(&[ids(tick)]);
        self.body.extend(padded(&[name]));
        self.finish(record::COMM, misc::USER, Some(tick))
    }

    /// A new task, with nothing of an earlier one that had its id.
    pub fn fork(&mut self, tick: &Tick) -> io::Result<()> {
        self.words(&[tick.pid.into(), tick.tid.into(), tick.time_ns]);
        self.finish(record::FORK, misc::SPECIAL, Some(tick))
    }

    /// The kernel's, without a tick.
    pub fn map(&mut self, tick: Option<&Tick>, mapped: Mapped) -> io::Result<()> {
        const READ_EXECUTE_PRIVATE: u64 = 5 | 2 << 32;
        let Mapped { addresses, offset, build_id, path } = mapped;
        let mut misc = if tick.is_some() { misc::USER } else { misc::KERNEL };
        let tick = tick.unwrap_or(&NO_TICK);
        self.words(&[ids(tick), addresses.start, addresses.end - addresses.start, offset]);
        let mut identity = [0; 24];
        if let Some(room) = identity[4..].get_mut(..build_id.len()).filter(|room| !room.is_empty()) {
            room.copy_from_slice(&build_id);
            identity[0] = build_id.len() as u8;
            misc |= misc::MAP_HAS_BUILD_ID;
        }
        self.body.extend(identity);
        self.words(&[READ_EXECUTE_PRIVATE]);
        self.body.extend(padded(&[path]));
        self.finish(record::MMAP2, misc, Some(tick))
    }

    /// One of the embedded names. perf reads neither the binary nor the kind.
    pub fn symbol(
        &mut self,
        index: usize,
        name: &str,
        binary: &str,
        kind: Option<CodeKind>,
    ) -> io::Result<()> {
        let kind = KINDS.iter().position(|&known| Some(known) == kind).map_or(0, |index| index as u64 + 1);
        self.words(&[embedded_address(index), EMBEDDED_BYTES | kind << KIND_SHIFT << 48]);
        self.body.extend(padded(&[name, binary]));
        self.finish(record::KSYMBOL, misc::KERNEL, Some(&NO_TICK))
    }

    pub fn lost(&mut self, samples: u64) -> io::Result<()> {
        self.words(&[samples]);
        self.finish(record::LOST_SAMPLES, 0, Some(&NO_TICK))
    }

    pub fn end_round(&mut self) -> io::Result<()> {
        self.finish(record::FINISHED_ROUND, 0, None)
    }

    fn words(&mut self, words: &[u64]) {
        self.body.extend_from_slice(bytemuck::cast_slice(words));
    }

    fn finish(&mut self, kind: u32, misc: u16, trailer: Option<&Tick>) -> io::Result<()> {
        trailer.into_iter().for_each(|tick| self.words(&[ids(tick), tick.time_ns, tick.cpu.into()]));
        let size = 8 + self.body.len() as u64;
        self.out.write_all(&(u64::from(kind) | u64::from(misc) << 32 | size << 48).to_le_bytes())?;
        self.out.write_all(&self.body)?;
        self.body.clear();
        self.written_bytes += size;
        Ok(())
    }
}

fn ids(tick: &Tick) -> u64 {
    u64::from(tick.pid) | u64::from(tick.tid) << 32
}

/// Each with a zero after it. perf prints them as they are.
fn padded(texts: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for text in texts.iter().map(|text| printable(text)) {
        bytes.extend(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].bytes().chain([0]));
    }
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

fn counted(text: &str) -> Vec<u8> {
    let text = padded(&[text]);
    [&(text.len() as u32).to_le_bytes(), &text[..]].concat()
}

/// What goes before the records, and what after.
pub fn header_and_footer(parts: &[Timeline], data_bytes: u64) -> (Vec<u8>, Vec<u8>) {
    let (name, attributes) = event(parts.first().unwrap_or(&Timeline::default()));
    let attributes: &[u8] = bytemuck::cast_slice(&attributes);
    let note = |list: fn(&crate::profile::Notes) -> &[String]| {
        let mut notes = parts.iter().flat_map(|part| list(&part.profile.metadata.notes)).map(String::as_str);
        notes.next().filter(|first| notes.all(|other| other == *first)).map(counted)
    };
    let one_event = [1, ATTRIBUTES_BYTES as u32].map(u32::to_le_bytes);
    let description = [one_event.as_flattened(), attributes, &[0; 4], &counted(&name)].concat();
    let features = [
        (feature::HOSTNAME, note(|notes| &notes.hosts)),
        (feature::OS_RELEASE, note(|notes| &notes.kernels)),
        (feature::VERSION, Some(counted(&format!("{WRITER}{}", env!("CARGO_PKG_VERSION"))))),
        (feature::ARCH, Some(counted(Arch::OURS.name()))),
        (feature::EVENT_DESC, Some(description)),
    ];
    let features: Vec<_> =
        features.into_iter().filter_map(|(number, content)| Some((number, content?))).collect();

    let entry_bytes = ATTRIBUTES_BYTES + 16;
    let data = FILE_HEADER_BYTES + entry_bytes;
    let bits = features.iter().map(|(number, _)| 1 << number).sum();
    // Two sizes; the offset and size of the events, the records and an obsolete section; and the features.
    let sizes = [FILE_HEADER_BYTES, entry_bytes];
    let sections = [FILE_HEADER_BYTES, entry_bytes, data, data_bytes, 0, 0];
    let header = [&sizes[..], &sections, &[bits, 0, 0, 0]].concat();
    let (mut footer, mut offset) = (Vec::new(), data + data_bytes + 16 * features.len() as u64);
    for (_, content) in &features {
        footer.extend([offset, content.len() as u64].map(u64::to_le_bytes).as_flattened());
        offset += content.len() as u64;
    }
    footer.extend(features.into_iter().flat_map(|(_, content)| content));
    ([MAGIC, bytemuck::cast_slice(&header), attributes, &[0; 16]].concat(), footer)
}

/// Its name and its `perf_event_attr`. Only CPU time is called `cpu-clock`.
fn event(part: &Timeline) -> (String, [u64; ATTRIBUTES_BYTES as usize / 8]) {
    let (kind, name) = match part.profile.metadata.default_type().map(|kind| (&*kind.name, &*kind.unit)) {
        None | Some(("cpu", "nanoseconds")) => (attr::SOFTWARE, "cpu-clock".into()),
        Some((name, "count")) => (attr::RAW, name.into()),
        Some((name, unit)) => (attr::RAW, format!("{name}/{unit}")),
    };
    let (period, flags) = match part.time_scale().period_ns {
        Some(period_ns @ ..=SECOND_NS) if SECOND_NS / (SECOND_NS / period_ns) == period_ns => {
            (SECOND_NS / period_ns, attr::FREQ)
        }
        Some(period_ns) if kind == attr::SOFTWARE => (period_ns, 0),
        _ => (0, 0),
    };
    let fields = field::IP | field::TID | field::TIME | field::CALLCHAIN | field::CPU | field::PERIOD;
    let mut attributes = [0; _];
    let kind_and_size = u64::from(kind) | ATTRIBUTES_BYTES << 32;
    let flags = flags | attr::SAMPLE_ID_ALL;
    attributes[..6].copy_from_slice(&[kind_and_size, 0, period, fields.into(), 0, flags]);
    (name, attributes)
}
