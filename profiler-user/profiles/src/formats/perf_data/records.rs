//! The kernel's records that a profile needs.

use std::ops::Range;

use anyhow::Result;
use perf_event_open_sys::bindings as perf;

use super::facts::{Event, Facts};
use super::layout::{Fields, KIND_SHIFT, context, field, misc, record};
use crate::profile::CodeKind;

/// Any other kind is told by its binary's name.
pub const KINDS: [CodeKind; 3] = [CodeKind::Kernel, CodeKind::Native, CodeKind::Jit];

pub enum Record<'a> {
    Sample(Sample<'a>),
    Name {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        is_exec: bool,
    },
    /// `inherits` is false where perf describes a process that was already running.
    Fork {
        pid: u32,
        parent: u32,
        tid: u32,
        parent_tid: u32,
        inherits: bool,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    Map(Map<'a>),
    /// Code that the kernel has generated, or has freed if it has no name.
    Symbol {
        addresses: Range<u64>,
        name: Option<&'a [u8]>,
    },
    Embedded(EmbeddedSymbol<'a>),
    /// Records of any kind that did not fit into a buffer.
    Lost(u64),
    /// Newer versions of perf sum up the same losses this way.
    LostSamples(u64),
}

#[derive(Default)]
pub struct Sample<'a> {
    /// An index into the events.
    pub event: usize,
    /// The kernel's id of the event; 0 if the sample does not say.
    pub id: u64,
    pub ip: u64,
    /// Where `ip` is, as in a call chain; 0 for a guest or a hypervisor.
    pub context: u64,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub cpu: u32,
    /// `None` if it is the event's.
    pub period: Option<u64>,
    pub chain: &'a [[u8; 8]],
    /// One for each bit in the event's `user_registers`; none for a kernel thread.
    pub registers: &'a [[u8; 8]],
    pub is_32_bit: bool,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

/// Of code.
pub struct Map<'a> {
    pub pid: u32,
    pub in_kernel: bool,
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: &'a [u8],
    pub identity: FileIdentity,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    Unknown,
    /// The generation is 0 if unknown.
    Inode {
        /// Its major and minor number.
        device: (u32, u32),
        number: u64,
        generation: u64,
    },
    BuildId(Vec<u8>),
}

/// A frame that one of our own files names itself.
pub struct EmbeddedSymbol<'a> {
    pub address: u64,
    pub name: &'a [u8],
    pub binary: &'a [u8],
    /// `None` for a marker.
    pub kind: Option<CodeKind>,
}

pub fn is_needed(kind: u32) -> bool {
    use record::*;
    matches!(kind, SAMPLE | COMM | FORK | EXIT | MMAP | MMAP2 | KSYMBOL | LOST | LOST_SAMPLES)
}

pub fn parse<'a>(
    facts: &Facts,
    event: usize,
    kind: u32,
    misc: u16,
    body: &'a [u8],
) -> Result<Option<Record<'a>>> {
    let mut fields = Fields(body);
    let is_special = misc & misc::SPECIAL != 0;
    Ok(Some(match kind {
        record::SAMPLE => Record::Sample(Sample { event, ..sample(&facts.events[event], misc, fields)? }),
        record::COMM => {
            Record::Name { pid: fields.u32()?, tid: fields.u32()?, name: fields.text(), is_exec: is_special }
        }
        record::FORK | record::EXIT => {
            let (pid, parent, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
            match kind {
                record::FORK => Record::Fork { pid, parent, tid, parent_tid, inherits: !is_special },
                _ => Record::Exit { pid, tid },
            }
        }
        record::MMAP | record::MMAP2
            if !is_special && matches!(misc & misc::MODE, misc::KERNEL | misc::USER) =>
        {
            Record::Map(map(kind, misc, fields)?)
        }
        record::KSYMBOL => {
            const UNREGISTER: u16 = 1;
            let (address, size, _kind, flags) = (fields.u64()?, fields.u32()?, fields.u16()?, fields.u16()?);
            let name = fields.text();
            if facts.is_ours {
                let binary = fields.text();
                let by_path =
                    || (!binary.is_empty()).then(|| CodeKind::of_path(&String::from_utf8_lossy(binary)));
                let kind = KINDS.get(usize::from(flags >> KIND_SHIFT).wrapping_sub(1)).copied();
                Record::Embedded(EmbeddedSymbol { address, name, binary, kind: kind.or_else(by_path) })
            } else {
                let addresses = address..address.saturating_add(size.into());
                Record::Symbol { addresses, name: (flags & UNREGISTER == 0).then_some(name) }
            }
        }
        record::LOST => Record::Lost(fields.u64().and_then(|_id| fields.u64())?),
        record::LOST_SAMPLES => Record::LostSamples(fields.u64()?),
        _ => return Ok(None),
    }))
}

fn map(kind: u32, misc: u16, mut fields: Fields<'_>) -> Result<Map<'_>> {
    let (pid, _tid) = (fields.u32()?, fields.u32()?);
    let (start, size, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let mut identity = FileIdentity::Unknown;
    if kind == record::MMAP2 {
        let (bytes, _protection_and_flags) = (fields.take(24)?, fields.u64()?);
        let mut inode = Fields(bytes);
        let device = (inode.u32()?, inode.u32()?);
        identity = match (misc & misc::MAP_HAS_BUILD_ID != 0, bytes[0].min(20), inode.u64()?) {
            (true, 0, _) | (false, _, 0) => FileIdentity::Unknown,
            (true, size, _) => FileIdentity::BuildId(bytes[4..][..size.into()].into()),
            (false, _, number) => FileIdentity::Inode { device, number, generation: inode.u64()? },
        };
    }
    let (in_kernel, addresses) = (misc & misc::MODE == misc::KERNEL, start..start.saturating_add(size));
    Ok(Map { pid, in_kernel, addresses, offset, path: fields.text(), identity })
}

fn sample<'a>(event: &Event, misc: u16, mut fields: Fields<'a>) -> Result<Sample<'a>> {
    use field::*;
    let has = |field: u32| event.fields & field != 0;
    let mut words = [None; 9];
    for (word, field) in words.iter_mut().zip([IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD]) {
        *word = has(field).then(|| fields.u64()).transpose()?;
    }
    let [_, ip, ids, time_ns, _, id, _, cpu, _] = words.map(Option::unwrap_or_default);
    let context = match misc & misc::MODE {
        misc::KERNEL => context::KERNEL,
        misc::USER => context::USER,
        _ => 0,
    };
    let (pid, tid, cpu, period) = (ids as u32, (ids >> 32) as u32, cpu as u32, words[8]);
    let mut sample = Sample { id, ip, context, pid, tid, time_ns, cpu, period, ..Sample::default() };
    if has(READ) {
        skip_counters(event.read_format, &mut fields)?;
    }
    if has(CALLCHAIN) {
        sample.chain = fields.u64().and_then(|count| fields.words(count))?;
    }
    if has(RAW) {
        fields.u32().and_then(|size| fields.take(size.into()))?;
    }
    if has(BRANCH_STACK) {
        let has_index = event.branch_format >> perf::PERF_SAMPLE_BRANCH_HW_INDEX_SHIFT & 1;
        let has_counters = event.branch_format >> perf::PERF_SAMPLE_BRANCH_COUNTERS_SHIFT & 1;
        let count = fields.u64()?;
        fields.words(count.saturating_mul(3 + has_counters).saturating_add(has_index))?;
    }
    if has(REGS_USER)
        && let abi @ 1.. = fields.u64()?
    {
        (sample.registers, sample.is_32_bit) =
            (fields.words(event.user_registers.count_ones().into())?, abi == 1);
    }
    if has(STACK_USER)
        && let size @ 1.. = fields.u64()?
    {
        let (stack, filled) = (fields.take(size)?, fields.u64()?);
        sample.stack = &stack[..filled.min(size) as usize];
    }
    Ok(sample)
}

fn skip_counters(format: u64, fields: &mut Fields) -> Result<()> {
    let count = |bits: u32| u64::from((format as u32 & bits).count_ones());
    let times = count(perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING);
    let extras = count(perf::PERF_FORMAT_ID | perf::PERF_FORMAT_LOST);
    let counters = if count(perf::PERF_FORMAT_GROUP) != 0 { fields.u64()? } else { 1 };
    fields.words(counters.saturating_mul(1 + extras).saturating_add(times)).map(drop)
}
