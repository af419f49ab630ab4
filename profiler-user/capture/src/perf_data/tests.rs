use std::io::Cursor;

use anyhow::Result;
use profiler_code::binary::{DebugFinder, file_name};
use profiler_common::address::Address;
use profiler_profiles::examples::{PERIOD, any_profile, counts, hostile_profile, recording, sampled};
use profiler_profiles::formats::perf_data::{self, Facts, Record};
use profiler_profiles::formats::spall;
use profiler_profiles::timeline::Events;
use profiler_profiles::timeline::{Tick, TickLog};
use profiler_profiles::{CodeKind, FrameTable, Profile};
use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;

use super::provenance::is_same_build;
use super::*;
use crate::process::procfs;

const USER: u64 = perf_data::context::USER;

fn written(parts: &[Timeline]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(parts, &mut bytes).unwrap();
    bytes
}

fn read_bytes(bytes: &[u8]) -> Result<Timeline> {
    read(Cursor::new(bytes), DebugFinder::new(Vec::new(), None).into(), true)
}

fn round_trip(profile: &Profile) -> Profile {
    read_bytes(&written(&[Timeline::untimed(profile.clone())])).unwrap().into_profile()
}

/// The text goes between the words and the trailer.
fn record(kind: u64, misc: u64, words: &[u64], text: &str, trailer: &[u64]) -> Vec<u8> {
    let mut text = text.as_bytes().to_vec();
    text.resize(if text.is_empty() { 0 } else { (text.len() + 1).next_multiple_of(8) }, 0);
    let body = [bytemuck::cast_slice(words), &text[..], bytemuck::cast_slice(trailer)].concat();
    [&(kind | misc << 32 | (8 + body.len() as u64) << 48).to_le_bytes(), &body[..]].concat()
}

/// What `perf record -o - -e dummy -e cpu-clock -e page-faults -g` might write for a process that forks and
/// then runs another program: the header, and the records with each CPU's together.
fn piped() -> (Vec<u8>, Vec<u8>) {
    let event =
        |config, id| record(64, 0, &[1 | 64 << 32, config, 1000, 0x10027, 0, 1 << 18, 0, 0, id], "", &[]);
    let ids = |pid: u64| pid | pid << 32;
    let name = |time, name| record(3, 1 << 13, &[ids(5)], name, &[ids(5), time, 70]);
    let map = |time, path| record(1, 2, &[ids(5), 0x1000, 0x1000, 0], path, &[ids(5), time, 70]);
    let sample = |id, pid, time, chain: &[u64]| {
        record(9, 2, &[&[id, 0x1010, ids(pid), time, chain.len() as u64], chain].concat(), "", &[])
    };
    let records = [
        sample(71, 5, 30, &[USER, 0x1010, 0x1021, 0x9999, 0x1031]),
        sample(71, 5, 60, &[]),
        sample(71, 6, 70, &[USER, 0x1010]),
        sample(72, 6, 71, &[USER, 0x1010]),
        name(10, "first"),
        map(20, "/missing/a"),
        record(7, 0, &[6 | 5 << 32, 6 | 5 << 32, 35], "", &[ids(5), 35, 70]),
        name(40, "second"),
        map(50, "/missing/b"),
        record(2, 0, &[71, 3], "", &[ids(5), 80, 71]),
    ];
    (
        [b"PERFILE2\x10\0\0\0\0\0\0\0".to_vec(), event(9, 70), event(0, 71), event(2, 72)].concat(),
        records.concat(),
    )
}

/// In two records, cut apart anywhere.
fn compressed(records: &[u8]) -> Vec<u8> {
    let packed = zstd::encode_all(records, 1).unwrap();
    let piece = |piece: &[u8]| [&(81 | (8 + piece.len() as u64) << 48).to_le_bytes(), piece].concat();
    packed.chunks(packed.len() / 2 + 1).flat_map(piece).collect()
}

#[test]
fn a_sample_sees_the_mappings_of_its_time() {
    let (header, records) = piped();
    for records in [compressed(&records), records] {
        let profile = read_bytes(&[header.clone(), records].concat()).unwrap().into_profile();
        let expected = ["first;[truncated];a+0x20;a+0x10", "first;a+0x10", "second;b+0x10"];
        assert_eq!(counts(&profile), expected.map(|stack| (stack.into(), 1)).into());
        assert_eq!((profile.samples[0].values[1], profile.metadata.notes.lost), (1000, Some(3)));
    }
}

/// A pipe with one process for each mapping and call chain.
fn of_processes(processes: &[(&str, Vec<u64>)]) -> Profile {
    let mut bytes = piped().0;
    for (pid, (path, chain)) in (1u64..).zip(processes) {
        let ids = pid | pid << 32;
        bytes.extend(record(1, 2, &[ids, 0x1000, 1 << 32, 0], path, &[ids, 2 * pid, 70]));
        let words = [&[71, chain[0], ids, 2 * pid + 1, 1 + chain.len() as u64, USER], &chain[..]].concat();
        bytes.extend(record(9, 2, &words, "", &[]));
    }
    read_bytes(&bytes).unwrap().into_profile()
}

#[test]
fn a_stray_address_costs_only_its_own_frame_and_closed_binaries_keep_their_names() {
    let own = std::env::current_exe().unwrap().to_string_lossy().into_owned();
    let here = Address(of_processes as *const () as u64);
    let mappings = procfs::mappings(std::process::id(), std::process::id());
    let (code, _) = mappings.iter().find(|(mapping, _)| mapping.addresses.contains(&here)).unwrap();
    // The first address is in the ELF header, and the second follows a call.
    let mut processes = vec![(own.as_str(), vec![0x1000, 0x1001 + code.offset_of(here).0])];
    let missing: Vec<_> = (0..600).map(|number| format!("/missing/{number}")).collect();
    processes.extend(missing.iter().map(|path| (path.as_str(), vec![0x1010])));
    let stacks = counts(&of_processes(&processes));
    let named = format!("profiler_capture::perf_data::tests::of_processes;{}+0x0", file_name(&own));
    assert_eq!((stacks.len(), stacks.get(&named), stacks.get("599+0x10")), (601, Some(&1), Some(&1)));
}

#[test]
fn ticks_of_several_parts_come_back_in_order_with_their_threads() {
    let one = sampled(&[("a", "main;f@[jit]"), ("a", "[truncated];g@[ext4]")], &[(1, 7, 0), (5, 8, 1)]);
    let back = read_bytes(&written(&[one, sampled(&[("a", "h")], &[(3, 9, 0)])])).unwrap();
    let table = FrameTable::new(&back.profile);
    let mut ticks = Vec::new();
    let visit = |tick: &Tick, sample, _| {
        let leaf = &table.frames[table.stack(sample).last().unwrap() as usize];
        ticks.push((tick.time_ns as i64 / PERIOD, tick.tid, &*leaf.name, leaf.binary, leaf.kind.unwrap()));
        Ok(())
    };
    back.each_tick(visit).unwrap();
    use CodeKind::*;
    assert_eq!(ticks, [(1, 7, "f", "[jit]", Jit), (3, 9, "h", "app", Native), (5, 8, "g", "[ext4]", Kernel)]);
    assert_eq!(back.profile.metadata.period, PERIOD);
}

#[test]
fn an_id_that_another_process_reuses_starts_a_new_task() {
    let mut reused = sampled(&[("b", "g")], &[]);
    reused.profile.samples[0].values = vec![1, PERIOD];
    let mut log = TickLog::default();
    log.push(Tick { time_ns: 9 * PERIOD as u64, weight: 1, pid: 8, tid: 8, ..Tick::default() });
    reused.events = Events::Ticks(log.finish());
    let bytes = written(&[sampled(&[("a", "f")], &[(1, 8, 0)]), reused]);
    let mut forks = Vec::new();
    let visit = |_: &Facts, record: Record| {
        if let Record::Fork { pid, tid, inherits, .. } = record {
            forks.push((pid, tid, inherits));
        }
        Ok(())
    };
    perf_data::read(Cursor::new(&bytes), visit).unwrap();
    assert_eq!(forks, [(8, 8, false)]);
    assert_eq!(counts(&read_bytes(&bytes).unwrap().profile), [("a;f".into(), 1), ("b;g".into(), 1)].into());
}

#[test]
fn python_frames_stay_python_in_both_timeline_formats() {
    let mut timeline = sampled(&[("a", "main;Shop.pay@[python];read@libc.so")], &[(1, 7, 0)]);
    timeline.profile.mappings.iter_mut().for_each(|mapping| mapping.kind = CodeKind::of_path(&mapping.path));
    let (parts, mut spans) = ([timeline], Vec::new());
    spall::write(&parts, &mut spans).unwrap();
    for back in [read_bytes(&written(&parts)).unwrap(), spall::read(&spans[..], false).unwrap()] {
        let table = FrameTable::new(&back.profile);
        let frames = table.stack(&back.profile.samples[0]).map(|frame| &table.frames[frame as usize]);
        let frames: Vec<_> = frames.map(|frame| (&*frame.name, frame.kind.unwrap())).collect();
        use CodeKind::*;
        assert_eq!(frames, [("main", Native), ("Shop.pay", Runtime), ("read", Native)]);
    }
}

#[test]
fn what_is_not_cpu_time_keeps_its_type_and_total() {
    for (name, unit, value) in [("samples", "count", 3), ("samples", "count", 1 << 40), ("space", "bytes", 9)]
    {
        let mut profile = Profile { metadata: Default::default(), ..recording(&[("a", "main", 0)]) };
        profile.metadata.sample_types =
            vec![profiler_profiles::ValueType { name: name.into(), unit: unit.into() }];
        profile.samples[0].values = vec![value];
        let back = round_trip(&profile);
        assert_eq!(back.metadata.sample_types.last(), profile.metadata.sample_types.last());
        assert_eq!(back.samples[0].values.last(), Some(&value));
        let unlike = [profile, recording(&[])].map(Timeline::untimed);
        assert!(write(&unlike, &mut io::sink()).unwrap_err().to_string().contains("unlike"));
    }
}

#[test]
fn a_stack_too_deep_for_a_record_keeps_its_leaf() {
    let back = round_trip(&recording(&[("a", &("f;".repeat(9000) + "leaf"), 1)]));
    assert!(
        counts(&back).keys().all(|stack| stack.starts_with("a;[truncated];f") && stack.ends_with("leaf"))
    );
}

#[test]
fn a_cut_anywhere_names_the_offset() {
    let bytes = written(&[sampled(&[("a", "main")], &[(1, 7, 0)])]);
    let (header, records) = piped();
    let pipe = [header, records].concat();
    for cut in (0..bytes.len()).map(|length| &bytes[..length]).chain([&pipe[..pipe.len() - 3]]) {
        let message = read_bytes(cut).unwrap_err().to_string();
        assert!(message.starts_with("at offset ") && message.ends_with("cut short"), "{message}");
    }
}

#[test]
fn a_build_id_matches_only_itself_padded() {
    assert!(is_same_build(&[1, 2, 0, 0], &[1, 2]) && is_same_build(&[7; 20], &[7; 32]));
    assert!(!is_same_build(&[1, 2, 3], &[1, 2]) && !is_same_build(&[0; 20], &[]));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_profile_without_times_keeps_its_counts(mut profile in any_profile()) {
        profile.samples.retain(|sample| !sample.stack.is_empty());
        prop_assert_eq!(counts(&round_trip(&profile)), counts(&profile));
    }

    #[test]
    fn hostile_names_keep_the_total(profile in hostile_profile()) {
        let total = |profile: &Profile| counts(profile).values().sum::<i64>();
        prop_assert_eq!(total(&round_trip(&profile)), total(&profile));
    }

    #[test]
    fn damage_is_met_calmly(damage in damage()) {
        let (header, records) = piped();
        let ours = written(&[sampled(&[("a", "main;f@[jit]")], &[(1, 7, 0), (2, 8, 0)])]);
        for bytes in [ours, [header.clone(), compressed(&records)].concat(), [header, records].concat()] {
            let bytes = damage.apply(&bytes, 0..bytes.len());
            expect_calm(|| drop(read_bytes(&bytes).map(|timeline| written(&[timeline]))));
        }
    }
}
