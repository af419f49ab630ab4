//! Writes one event's samples, each after the names and mappings that it needs.

use std::io::{self, Write};

use foldhash::{HashMap, HashSet};

use super::addresses::{Addresses, Resolvable};
use super::encode::{self, Encoder, Mapped};
use super::plan::Plan;
use crate::profile::timeline::{Tick, Timeline};

/// So many ticks are sorted at once by a reader.
const ROUND: u64 = 4096;

/// The parts must have the same last sample type.
pub fn write(parts: &[Timeline], resolvable: &Resolvable, out: &mut impl Write) -> io::Result<()> {
    let plan = Plan::new(parts, resolvable)?;
    // The header holds the size of what follows, and the output may be a pipe.
    let data_bytes = write_records(&plan, resolvable, &mut io::sink())?;
    let (header, footer) = encode::header_and_footer(parts, data_bytes);
    out.write_all(&header)?;
    write_records(&plan, resolvable, out)?;
    out.write_all(&footer)
}

/// What the records so far have told a reader.
#[derive(Default)]
struct Tasks<'a> {
    /// Each thread's process and name.
    threads: HashMap<u32, (u32, Option<&'a str>)>,
    /// Each process's mappings.
    mapped: HashMap<u32, HashSet<usize>>,
}

impl<'a> Tasks<'a> {
    fn introduce(
        &mut self,
        tick: &Tick,
        name: Option<&'a str>,
        out: &mut Encoder<impl Write>,
    ) -> io::Result<()> {
        let earlier = self.threads.insert(tick.tid, (tick.pid, name));
        // perf knows a thread by its id alone, and would look in the mappings of its earlier process.
        if earlier.is_some_and(|(pid, _)| pid != tick.pid) {
            self.mapped.remove(&tick.tid);
            out.fork(tick)?;
        }
        name.filter(|_| earlier != Some((tick.pid, name))).map_or(Ok(()), |name| out.name(tick, name))
    }
}

/// Returns their size.
fn write_records(plan: &Plan, resolvable: &Resolvable, out: &mut impl Write) -> io::Result<u64> {
    let Addresses { mappings, embedded, .. } = &plan.addresses;
    let mut out = Encoder::new(out);
    if let Some(kernel) = &resolvable.kernel {
        let (addresses, build_id) = (kernel.anchor..kernel.code.end, kernel.build_id.clone());
        out.map(None, Mapped { addresses, offset: kernel.anchor, build_id, path: "[kernel.kallsyms]_text" })?;
    }
    for (index, (name, binary, kind)) in embedded.iter().enumerate() {
        out.symbol(index, name, binary, *kind)?;
    }
    if plan.lost > 0 {
        out.lost(plan.lost)?;
    }
    let (mut tasks, mut written) = (Tasks::default(), 0);
    plan.ticks.each(|tick| {
        let stack = &plan.stacks[tick.stack as usize];
        // A process has the name of its first thread.
        tasks.introduce(&Tick { tid: tick.pid, ..*tick }, stack.comm, &mut out)?;
        if tick.tid != tick.pid {
            tasks.introduce(tick, stack.thread.or(stack.comm), &mut out)?;
        }
        let mapped = tasks.mapped.entry(tick.pid).or_default();
        for &index in stack.chain.mappings.iter().filter(|&&index| mapped.insert(index)) {
            let Some((mapping, &start)) = mappings.get_index(index) else { continue };
            let digits = mapping.build_id.as_bytes().chunks(2);
            let bytes = digits.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
            let (addresses, offset) = (start..start + (mapping.limit - mapping.start), mapping.file_offset);
            let build_id = bytes.collect::<Option<_>>().unwrap_or_default();
            out.map(Some(tick), Mapped { addresses, offset, build_id, path: &mapping.path })?;
        }
        out.sample(tick, &stack.chain.entries)?;
        written += 1;
        if written % ROUND == 0 { out.end_round() } else { Ok(()) }
    })?;
    out.end_round()?;
    Ok(out.written_bytes)
}
