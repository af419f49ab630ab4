//! Perf's records of what processes map, and of the code that the kernel generates.

use bytes::Buf;
use profiler_code::symbols::GeneratedCode;
use profiler_common::address::{Address, FileOffset};
use profiler_profiles::formats::perf_data::{self, Facts, FileIdentity, Map};

use crate::pipeline::Record;
use crate::process::{Backing, Change, Mapping};

/// Appends each record after its time.
pub fn parse(mut records: &[u8], into: &mut Vec<(u64, Record)>) {
    // Only a sample needs the facts of its event, and our events write none.
    let facts = Facts::default();
    while let Some((kind, misc, body, time_ns)) = next_record(&mut records) {
        if kind != perf_event_open_sys::bindings::PERF_RECORD_SAMPLE
            && let Ok(Some(record)) = perf_data::parse_record(&facts, 0, kind, misc, body)
        {
            into.extend(convert(record, time_ns).map(|record| (time_ns, record)));
        }
    }
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u32, u16, &'a [u8], u64)> {
    let (kind, misc) = (records.try_get_u32_ne().ok()?, records.try_get_u16_ne().ok()?);
    let length = usize::from(records.try_get_u16_ne().ok()?).checked_sub(8)?;
    let (body, time) = records.split_off(..length)?.split_last_chunk()?;
    Some((kind, misc, body, u64::from_ne_bytes(*time)))
}

fn convert(record: perf_data::Record, time_ns: u64) -> Option<Record> {
    let (pid, change) = match record {
        perf_data::Record::Lost(records) => return Some(Record::Lost { records }),
        perf_data::Record::Symbol { addresses, name: None } => {
            return Some(Record::KernelCodeUnloaded(addresses));
        }
        perf_data::Record::Symbol { addresses, name: Some(name) } => {
            let name = String::from_utf8_lossy(name).into();
            return Some(Record::KernelCodeLoaded(GeneratedCode { addresses, name }));
        }
        perf_data::Record::Name { pid, is_exec: true, .. } => (pid, Change::Exec),
        perf_data::Record::Fork { pid, parent, tid, .. } if pid == tid => (pid, Change::Fork { parent }),
        perf_data::Record::Map(map) => (map.pid, Change::Map(mapping(&map, time_ns))),
        _ => return None,
    };
    // A task outside our PID namespace has PID 0.
    (pid != 0).then_some(Record::Process { pid, change })
}

fn mapping(map: &Map, time_ns: u64) -> Mapping {
    let addresses = Address(map.addresses.start)..Address(map.addresses.end);
    let FileIdentity::Inode { device: (major, minor), number, generation } = map.identity else {
        // Anonymous memory reports its address as its offset.
        return Mapping {
            addresses,
            offset: FileOffset(0),
            backing: Backing::new(map.path, 0, 0, 0, time_ns),
        };
    };
    let backing = Backing::new(map.path, libc::makedev(major, minor), number, generation, time_ns);
    Mapping { addresses, offset: FileOffset(map.offset), backing }
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::{
        PERF_RECORD_COMM as COMM, PERF_RECORD_FORK as FORK, PERF_RECORD_LOST as LOST,
    };

    use super::*;

    const COMM_IS_EXEC: u16 = 1 << 13;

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
