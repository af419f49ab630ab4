//! Perf's records of what processes map, and of the code that the kernel generates.

use std::ops::Range;

use bytes::Buf;
use profiler_code::symbols::GeneratedCode;

use crate::process::{Change, Mapping, Source};

const LOST: u32 = 2;
const COMM: u32 = 3;
const FORK: u32 = 7;
const MMAP2: u32 = 10;
const KSYMBOL: u32 = 17;
const COMM_IS_EXEC: u16 = 1 << 13;
const KSYMBOL_IS_GONE: u16 = 1;

#[derive(Debug, PartialEq)]
pub enum Event {
    Process {
        pid: u32,
        change: Change,
    },
    Cgroup {
        id: u64,
        path: String,
    },
    CodeLoaded(GeneratedCode),
    CodeUnloaded(Range<u64>),
    /// Records may be missing from here on, or up to here. The number is the kernel's count, if it gave one.
    Gap {
        lost_records: u64,
    },
}

/// Each event with its time.
pub fn parse(mut records: &[u8], into: &mut Vec<(u64, Event)>) {
    while let Some((kind, misc, mut body, time_ns)) = next_record(&mut records) {
        into.extend(event(kind, misc, &mut body, time_ns).map(|event| (time_ns, event)));
    }
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u32, u16, &'a [u8], u64)> {
    let (kind, misc) = (records.try_get_u32_ne().ok()?, records.try_get_u16_ne().ok()?);
    let length = usize::from(records.try_get_u16_ne().ok()?).checked_sub(8)?;
    let (body, time) = records.split_off(..length)?.split_last_chunk()?;
    Some((kind, misc, body, u64::from_ne_bytes(*time)))
}

fn event(kind: u32, misc: u16, body: &mut &[u8], time_ns: u64) -> Option<Event> {
    let word = |body: &mut &[u8]| body.try_get_u64_ne().ok();
    let pair = |body: &mut &[u8]| Some((body.try_get_u32_ne().ok()?, body.try_get_u32_ne().ok()?));
    let (pid, change) = match kind {
        LOST => return Some(Event::Gap { lost_records: word(body).and_then(|_id| word(body))? }),
        KSYMBOL => {
            let (start, (length, kind_and_flags)) = (word(body)?, pair(body)?);
            let addresses = start..start.checked_add(length.into())?;
            return Some(match (kind_and_flags >> 16) as u16 & KSYMBOL_IS_GONE {
                0 => Event::CodeLoaded(GeneratedCode {
                    addresses,
                    name: String::from_utf8_lossy(text(body)).into(),
                }),
                _ => Event::CodeUnloaded(addresses),
            });
        }
        COMM if misc & COMM_IS_EXEC != 0 => (pair(body)?.0, Change::Exec),
        FORK => {
            let ((pid, parent), (tid, _)) = (pair(body)?, pair(body)?);
            (pid == tid).then_some((pid, Change::Fork { parent }))?
        }
        MMAP2 => {
            let ((pid, _), start, length, offset) = (pair(body)?, word(body)?, word(body)?, word(body)?);
            let ((major, minor), inode, generation, _modes) =
                (pair(body)?, word(body)?, word(body)?, word(body)?);
            let source = Source::new(text(body), libc::makedev(major, minor), inode, generation, time_ns);
            // Anonymous memory reports its address here.
            let offset = if matches!(source, Source::File(_)) { offset } else { 0 };
            (pid, Change::Map(Mapping { addresses: start..start.checked_add(length)?, offset, source }))
        }
        _ => return None,
    };
    // A task outside our PID namespace has PID 0.
    (pid != 0).then_some(Event::Process { pid, change })
}

fn text(padded: &[u8]) -> &[u8] {
    &padded[..memchr::memchr(0, padded).unwrap_or(padded.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, misc: u16, body: &[u32]) -> Vec<u8> {
        let header = [kind, u32::from(misc) | (16 + 4 * body.len() as u32) << 16];
        bytemuck::cast_slice(&[&header, body, &[77, 0]].concat()).to_vec()
    }

    #[test]
    fn only_new_processes_and_new_programs_in_our_namespace_count() {
        let records = [
            record(FORK, 0, &[5, 4, 5, 4, 0, 0]),
            record(FORK, 0, &[5, 5, 6, 5, 0, 0]),
            record(FORK, 0, &[0, 0, 0, 0, 0, 0]),
            record(COMM, 0, &[5, 5, 0x61, 0]),
            record(COMM, COMM_IS_EXEC, &[5, 5, 0x61, 0]),
            record(LOST, 0, &[1, 0, 9, 0]),
        ];
        let mut events = Vec::new();
        parse(&records.concat(), &mut events);
        let of_5 = |change| (77, Event::Process { pid: 5, change });
        assert_eq!(
            events,
            [of_5(Change::Fork { parent: 4 }), of_5(Change::Exec), (77, Event::Gap { lost_records: 9 })]
        );
    }
}
