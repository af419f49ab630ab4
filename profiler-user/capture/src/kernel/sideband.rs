//! Perf's records of what processes map, and of the code that the kernel generates.

use bytes::Buf;
use perf_event_open_sys::bindings::{
    PERF_RECORD_SAMPLE, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE, PERF_SAMPLE_TIME, perf_event_attr,
};
use profiler_code::symbols::GeneratedCode;
use profiler_common::address::{Address, FileOffset};
use profiler_profiles::formats::perf_data::{self, Facts, FileIdentity, Map};

use crate::pipeline::Record;
use crate::process::{Backing, Change, Mapping};

/// This is the size of a `PERF_RECORD_MMAP2` with the longest path.
pub const LARGEST_RECORD: usize = 4200;

/// Makes an event write these records, each of which then ends with its time.
pub fn ask_for_records(attributes: &mut perf_event_attr) {
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes.set_ksymbol(1);
    attributes.set_sample_id_all(1);
    attributes.sample_type = PERF_SAMPLE_TIME.into();
}

/// Appends each record after its time.
pub fn parse(mut records: &[u8], into: &mut Vec<(u64, Record)>) {
    while let Some((time_ns, record)) = next_record(&mut records) {
        into.extend(record.and_then(|record| convert(record, time_ns)).map(|record| (time_ns, record)));
    }
}

/// The length of the throttling that this record ends, if it does. `began_ns` holds the start of one that has not ended.
pub fn throttled_ns(mut record: &[u8], began_ns: &mut Option<u64>) -> Option<u64> {
    let (kind, _, body) = split_record(&mut record)?;
    let time_ns = u64::from_ne_bytes(*body.first_chunk()?);
    match kind {
        PERF_RECORD_THROTTLE => *began_ns = Some(time_ns),
        PERF_RECORD_UNTHROTTLE => return Some(time_ns.saturating_sub(began_ns.take()?)),
        _ => {}
    }
    None
}

/// Its time, and the record if it is of a kind that we need.
pub fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u64, Option<perf_data::Record<'a>>)> {
    let (kind, misc, body) = split_record(records)?;
    let (body, time) = body.split_last_chunk()?;
    // Only a sample needs the facts of its event, and these events write none.
    let record = match kind {
        PERF_RECORD_SAMPLE => None,
        _ => perf_data::parse_record(&Facts::default(), 0, kind, misc, body).ok().flatten(),
    };
    Some((u64::from_ne_bytes(*time), record))
}

/// The next record's kind, its `misc` field and its body.
pub fn split_record<'a>(records: &mut &'a [u8]) -> Option<(u32, u16, &'a [u8])> {
    let (kind, misc) = (records.try_get_u32_ne().ok()?, records.try_get_u16_ne().ok()?);
    let length = usize::from(records.try_get_u16_ne().ok()?).checked_sub(8)?;
    Some((kind, misc, records.split_off(..length)?))
}

pub fn convert(record: perf_data::Record, time_ns: u64) -> Option<Record> {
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

pub fn mapping(map: &Map, time_ns: u64) -> Mapping {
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
