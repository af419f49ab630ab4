//! The records in the BPF programs' ring buffer. [`profiler_common::record`] gives their layout.

use std::borrow::Cow;
use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::{Pod, pod_read_unaligned, try_from_bytes};
use profiler_code::runtimes::CodeRecord;
use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::event::Event;
use profiler_common::memory::{MemoryRecord, ProcessRecord};
use profiler_common::record::{CgroupNotice, Header, UnwindState, kind};
use profiler_common::unwind::Stop;
use profiler_common::wait::{SleeperRecord, ThreadRecord, WakerRecord};
use profiler_profiles::timeline::Tick;
use profiler_profiles::waits;

use crate::pipeline::{CallChainEntry, Record, Sample, Sleeper, WaitSample, Wakeup};

/// The record, after its time.
pub fn parse(mut record: &[u8]) -> Option<(u64, Record)> {
    match u32::from_ne_bytes(*record.first_chunk()?) {
        kind::SAMPLE => {
            let sample = Box::new(sample(record)?);
            let is_memory = sample.event == Event::Fault as u8 || sample.event == Event::Populate as u8;
            Some((
                sample.tick.time_ns,
                if is_memory { Record::MemorySample(sample) } else { Record::Sample(sample) },
            ))
        }
        kind::MEMORY => {
            take(&mut record).map(|record: MemoryRecord| (record.time_ns, Record::Memory(record.into())))
        }
        kind::CGROUP => {
            let notice: &CgroupNotice = try_from_bytes(record).ok()?;
            let names: Vec<_> =
                notice.names.iter().take(notice.levels as usize).map(|name| text(name)).collect();
            Some((notice.time_ns, Record::Cgroup { id: notice.id, path: format!("/{}", names.join("/")) }))
        }
        // It holds at any time, and must come before its samples.
        kind::RUNTIME_CODE => {
            Some((0, Record::RuntimeCode(CodeRecord { header: take(&mut record)?, body: record.into() })))
        }
        kind::THREAD => {
            take(&mut record).map(|record: ThreadRecord| (record.time_ns, Record::Thread(record.into())))
        }
        kind::WAKER => {
            let WakerRecord { time_ns, task, began_ns, tid, comm, thread, kernel_frames, .. } =
                take(&mut record)?;
            let kernel_addresses = kernel_frames.into_iter().take_while(|&address| address != 0).collect();
            let name = waits::thread_name(&text(&comm), &text(&thread)).into();
            let wakeup = Wakeup { task, began_ns, tid, name, kernel_addresses };
            Some((time_ns, Record::Wakeup(wakeup.into())))
        }
        _ => None,
    }
}

/// What the task iterator has said of a waiting thread.
pub fn sleeper(record: &SleeperRecord) -> Option<Sample> {
    let sample = sample(&bytemuck::bytes_of(record)[offset_of!(SleeperRecord, header)..])?;
    let registers = sample.user.stop.truncates().then_some(record.registers);
    let sleeper = Sleeper {
        task: record.task,
        entry: record.entry,
        switches: record.switches,
        thread: record.thread,
        registers,
    };
    Some(Sample { wait: Some(WaitSample::Sleeper(sleeper.into())), key: None, ..sample })
}

/// What the task iterator has said of a process.
pub fn process(record: &ProcessRecord) -> Option<Sample> {
    let header = Header { weight: record.anonymous_bytes, bypasses_count_map: 1, ..record.header };
    sample(bytemuck::bytes_of(&header))
}

fn sample(mut record: &[u8]) -> Option<Sample> {
    let header: Header = take(&mut record)?;
    let Header { time_ns, weight, pid, tid, cpu, .. } = header;
    let call_chain = take_many(&mut record, header.kernel_frames)?.map(CallChainEntry::Kernel).collect();
    let sites = take_many(&mut record, header.user_frames)?.collect();
    let pointers = if header.runtime_frames > 0 { header.user_frames } else { 0 };
    let user = UserStack {
        sites,
        stack_pointers: take_many(&mut record, pointers)?.collect(),
        runtime_frames: take_many(&mut record, header.runtime_frames)?.collect(),
        cut_runtimes: header.cut_runtimes,
        stop: *Stop::ALL.get(header.stop as usize)?,
    };
    let (mut copy, mut vma) = (None, None);
    if user.stop == Stop::NeedsCopy {
        let state: UnwindState = take(&mut record)?;
        let UnwindState { cursor, stack: span, readable_pages, .. } = state;
        copy = Some(StackCopy {
            registers: state.registers.into(),
            cursor,
            span,
            readable_pages,
            bytes: record.into(),
        });
        vma = (state.vma.end != 0).then_some(state.vma);
    }
    // The three names are mostly the same, and can then share one allocation.
    let comm: Arc<str> = text(&header.comm).into();
    let like_comm = |name| if text(name) == *comm { comm.clone() } else { text(name).into() };
    Some(Sample {
        event: header.event,
        tick: Tick { time_ns, weight, pid, tid, cpu, stack: 0 },
        image: header.image,
        cgroup: header.cgroup,
        thread: Some(like_comm(&header.thread)),
        exe: Some(like_comm(&header.exe)).filter(|exe| !exe.is_empty()),
        comm: Some(comm),
        // The kernel counts on only under the key of a stack that it has finished itself.
        key: (copy.is_none() && header.bypasses_count_map == 0).then_some(header.key),
        awaits_verdict: header.awaits_verdict != 0,
        wait: (header.event == Event::OffCpu as u8).then_some(WaitSample::Leaving(header.key)),
        call_chain,
        user,
        copy,
        vma,
    })
}

/// A name from the kernel ends at its first zero.
fn text(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&name[..memchr::memchr(0, name).unwrap_or(name.len())])
}

fn take_many<'a, T: Pod>(record: &mut &'a [u8], count: u16) -> Option<impl Iterator<Item = T> + use<'a, T>> {
    let bytes = record.split_off(..size_of::<T>() * usize::from(count))?;
    Some(bytes.chunks_exact(size_of::<T>()).map(pod_read_unaligned))
}

fn take<T: Pod>(record: &mut &[u8]) -> Option<T> {
    take_many(record, 1)?.next()
}
