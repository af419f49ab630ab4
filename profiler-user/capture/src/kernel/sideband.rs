//! Perf's records of what processes map, and of the code that the kernel generates.

use bytes::Buf;
use profiler_code::symbols::GeneratedCode;
use profiler_common::address::{Address, FileOffset};

use super::ring::until_zero;
use crate::pipeline::Record;
use crate::process::{Backing, Change, Mapping};

const LOST: u32 = 2;
const COMM: u32 = 3;
const FORK: u32 = 7;
const MMAP2: u32 = 10;
const KSYMBOL: u32 = 17;
const COMM_IS_EXEC: u16 = 1 << 13;
const KSYMBOL_IS_GONE: u16 = 1;

/// Appends each record after its time.
pub fn parse(mut records: &[u8], into: &mut Vec<(u64, Record)>) {
    while let Some((kind, misc, mut body, time_ns)) = next_record(&mut records) {
        into.extend(convert(kind, misc, &mut body, time_ns).map(|record| (time_ns, record)));
    }
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u32, u16, &'a [u8], u64)> {
    let (kind, misc) = (records.try_get_u32_ne().ok()?, records.try_get_u16_ne().ok()?);
    let length = usize::from(records.try_get_u16_ne().ok()?).checked_sub(8)?;
    let (body, time) = records.split_off(..length)?.split_last_chunk()?;
    Some((kind, misc, body, u64::from_ne_bytes(*time)))
}

fn convert(kind: u32, misc: u16, body: &mut &[u8], time_ns: u64) -> Option<Record> {
    let word = |body: &mut &[u8]| body.try_get_u64_ne().ok();
    let pair = |body: &mut &[u8]| Some((body.try_get_u32_ne().ok()?, body.try_get_u32_ne().ok()?));
    let (pid, change) = match kind {
        LOST => return Some(Record::Lost { records: word(body).and_then(|_id| word(body))? }),
        KSYMBOL => {
            let (start, (length, kind_and_flags)) = (word(body)?, pair(body)?);
            let addresses = start..start.checked_add(length.into())?;
            return Some(match (kind_and_flags >> 16) as u16 & KSYMBOL_IS_GONE {
                0 => Record::KernelCodeLoaded(GeneratedCode {
                    addresses,
                    name: String::from_utf8_lossy(until_zero(body)).into(),
                }),
                _ => Record::KernelCodeUnloaded(addresses),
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
            let backing =
                Backing::new(until_zero(body), libc::makedev(major, minor), inode, generation, time_ns);
            // Anonymous memory reports its address here.
            let offset = if matches!(backing, Backing::File(_)) { offset } else { 0 };
            let addresses = Address(start)..Address(start.checked_add(length)?);
            (pid, Change::Map(Mapping { addresses, offset: FileOffset(offset), backing }))
        }
        _ => return None,
    };
    // A task outside our PID namespace has PID 0.
    (pid != 0).then_some(Record::Process { pid, change })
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
        assert!(matches!(
            events[..],
            [
                (77, Record::Process { pid: 5, change: Change::Fork { parent: 4 } }),
                (77, Record::Process { pid: 5, change: Change::Exec }),
                (77, Record::Lost { records: 9 })
            ]
        ));
    }
}
