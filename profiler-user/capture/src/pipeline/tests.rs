use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{Receiver, channel};

use bytemuck::Zeroable;
use profiler_code::binary::Binary;
use profiler_code::runtimes::{Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, runtime_binary};
use profiler_code::unwind::StackCopy;
use profiler_common::address::Address;
use profiler_common::record::{Count, StackKey};
use profiler_common::runtime::{CodeId, RuntimeBinary, RuntimeFrame, SampledThread, Unwound};
use profiler_common::unwind::{Cursor, RuntimeId, Site, x86_64};
use profiler_profiles::examples::counts;
use profiler_profiles::{Function, Profile, ValueType};
use profiler_support::clock::SECOND_NS;
use profiler_support::prehashed::Prehashed;
use profiler_support::sync::lock;

use super::testing::*;
use super::*;
use crate::process::{Change, Mapping};

struct Run {
    pipeline: Pipeline,
    output: Output,
    ended: Receiver<()>,
    host: TestHost,
    now_ns: u64,
}

/// A slice's profile, and what the pipeline has counted beside it.
struct Sums {
    profile: Profile,
    unresolved: u64,
    lost_process_records: u64,
}

impl Run {
    fn new(config: Config) -> Self {
        let (output, namer, ended) = Output::new(config, Budget::new(None, 0), finder()).unwrap();
        Self {
            pipeline: Pipeline::new(output.clone(), namer),
            output,
            ended,
            host: TestHost::default(),
            now_ns: 0,
        }
    }

    /// The records are a millisecond apart.
    fn feed(&mut self, records: impl IntoIterator<Item = Record>) {
        let timed = |record| {
            self.now_ns += SECOND_NS / 1000;
            at(self.now_ns, record)
        };
        let records = records.into_iter().map(timed).collect();
        self.pipeline
            .take(&mut self.host, Message::Batch(Batch { records, until_ns: self.now_ns, bytes: 0 }));
    }

    /// Each is a key's number with its samples.
    fn drain(&mut self, counts: &[(u64, u64)]) {
        let counts =
            counts.iter().map(|&(number, samples)| (key(number), Count { samples, weight: 10 * samples }));
        self.pipeline.take(&mut self.host, Message::Counts(counts.collect()));
    }

    fn cut(&mut self, time_ns: u64) -> Receiver<Cut> {
        let (reply, answer) = channel();
        let reply = Box::new(move |cut| reply.send(cut).unwrap());
        self.pipeline
            .take(&mut self.host, Message::Cut(CutRequest { time_ns, is_for_snapshot: false, reply }));
        answer
    }

    fn finish(mut self) -> Sums {
        self.pipeline.finish(&mut self.host);
        self.ended.recv().unwrap_err();
        let stacks = lock(&self.output.stacks).take();
        sums(&self.output, stacks)
    }
}

fn sums(output: &Output, stacks: Aggregator) -> Sums {
    let (unresolved, lost_process_records) = (stacks.unresolved, stacks.lost_process_records);
    let events = vec![ValueType::cpu(), ValueType::new("faults", "count")];
    let description = Description {
        events,
        metadata: Default::default(),
        names_services: true,
        empty_stack: "[truncated]",
    };
    let profile = assemble(stacks, &lock(&output.names), &output.config, description).profile;
    Sums { profile, unresolved, lost_process_records }
}

fn run(records: impl IntoIterator<Item = Record>) -> Sums {
    let mut run = Run::new(Config::default());
    run.feed(records);
    run.finish()
}

#[track_caller]
fn expect(sums: &Sums, expected: &[(&str, i64)]) {
    let expected: BTreeMap<_, _> = expected.iter().map(|&(stack, count)| (stack.to_owned(), count)).collect();
    assert_eq!(counts(&sums.profile), expected);
}

fn key(number: u64) -> StackKey {
    StackKey { task: 0, frames: number }
}

fn keyed(number: u64, address: u64) -> Record {
    Sample { key: Some(key(number)), ..sample(5, "app", &[address]) }.into()
}

#[test]
fn after_exec_nothing_is_named_from_the_old_program() {
    let sums = run([
        process(5, Change::Exec),
        map(5, 0x1000, "/old"),
        map(5, 0x2000, "/libold"),
        sample(5, "old", &[0x1010, 0x2020]).into(),
        process(5, Change::Exec),
        map(5, 0x1000, "/new"),
        sample(5, "new", &[0x1010, 0x2020]).into(),
    ]);
    expect(&sums, &[("old;libold+0x20;old+0x10", 1), ("new;[truncated];new+0x10", 1)]);
}

#[test]
fn a_reused_pid_has_the_mappings_of_its_new_parent() {
    let sums = run([
        process(1, Change::Exec),
        map(1, 0x1000, "/first"),
        process(2, Change::Exec),
        map(2, 0x1000, "/second"),
        process(9, Change::Fork { parent: 1 }),
        map(9, 0x2000, "/plugin"),
        sample(9, "child", &[0x1010, 0x2020]).into(),
        process(9, Change::Fork { parent: 2 }),
        sample(9, "child", &[0x1010, 0x2020]).into(),
        sample(1, "parent", &[0x1010, 0x2020]).into(),
    ]);
    let expected = [
        ("child;plugin+0x20;first+0x10", 1),
        ("child;[truncated];second+0x10", 1),
        ("parent;[truncated];first+0x10", 1),
    ];
    expect(&sums, &expected);
    let programs: Vec<_> =
        sums.profile.samples.iter().map(|sample| sums.profile.text_label(sample, "exe")).collect();
    assert_eq!(programs, [Some("first"), Some("second"), Some("first")]);
}

#[test]
fn after_lost_records_mappings_are_read_again_or_give_no_name() {
    let mut run = Run::new(Config::default());
    run.host.listings.insert(5, vec![(mapping(0x1000, "/reloaded"), true)]);
    let both = || [sample(5, "alive", &[0x1010]).into(), sample(6, "gone", &[0x1010]).into()];
    run.feed([map(5, 0x1000, "/plugin"), map(6, 0x1000, "/plugin")]);
    run.feed(both());
    run.feed([Record::Lost { records: 3 }]);
    run.feed(both());
    let sums = run.finish();
    expect(
        &sums,
        &[
            ("alive;plugin+0x10", 1),
            ("gone;plugin+0x10", 1),
            ("alive;reloaded+0x10", 1),
            ("gone;[truncated]", 1),
        ],
    );
    assert_eq!(sums.lost_process_records, 3);
}

#[test]
fn a_count_finds_its_frames_whichever_comes_first_or_is_counted_as_lost() {
    let mut run = Run::new(Config::default());
    run.feed([map(5, 0x1000, "/app"), keyed(1, 0x1010)]);
    run.drain(&[(1, 4), (2, 6), (3, 7)]);
    run.feed([keyed(2, 0x1020)]);
    (0..3).for_each(|_| run.drain(&[]));
    let sums = run.finish();
    expect(&sums, &[("app;app+0x10", 5), ("app;app+0x20", 7)]);
    assert_eq!(sums.unresolved, 7);
}

#[test]
fn the_kernels_counts_reach_a_stack_with_generated_code() {
    let mut run = Run::new(Config::default());
    run.feed([map(5, 0x1000, ""), keyed(1, 0x1010)]);
    run.drain(&[(1, 4)]);
    expect(&run.finish(), &[("app;[jit]", 5)]);
}

#[test]
fn each_sample_at_a_windows_edge_counts_once_and_on_its_own_side() {
    let mut run = Run::new(Config::default());
    run.feed([map(5, 0x1000, "/app"), keyed(1, 0x1010)]);
    // The counts up to the cut, and the cut itself, overtake a sample from before it.
    run.drain(&[(1, 2), (2, 3)]);
    let answer = run.cut(run.now_ns + SECOND_NS / 1000);
    assert!(answer.try_recv().is_err());
    run.feed([keyed(2, 0x1020), keyed(3, 0x1030)]);
    expect(
        &sums(&run.output, answer.try_recv().unwrap().stacks),
        &[("app;app+0x10", 3), ("app;app+0x20", 4)],
    );
    // The kernel has sent the second key's frames after it swapped its maps, so it does not send them again.
    run.drain(&[(2, 5)]);
    let next = run.finish();
    expect(&next, &[("app;app+0x20", 5), ("app;app+0x30", 1)]);
    assert_eq!(next.unresolved, 0);
}

#[test]
fn each_event_has_a_column_of_its_own() {
    let of_event = |event| Sample { event, ..sample(5, "app", &[0x1010]) }.into();
    let profile = run([map(5, 0x1000, "/app"), of_event(0), of_event(1), of_event(1)]).profile;
    let total = |name| profile.total_of(profile.metadata.column_named(name));
    assert_eq!([total("cpu"), total("faults")], [10, 20]);
}

#[test]
fn a_sample_of_a_cgroup_that_was_never_announced_is_counted_as_lost() {
    let sums = run([Sample { cgroup: 7, awaits_verdict: true, ..sample(5, "app", &[]) }.into()]);
    assert_eq!((sums.profile.samples.len(), sums.unresolved), (0, 1));
}

/// A runtime whose binary is called after it. A frame of its generated code is a token and then a return address.
struct Toy(&'static str);

impl Runtime for Toy {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        Ok(runtime_binary(&binary.layout, &0u64).filter(|_| binary.name() == self.0))
    }

    fn describe(
        &mut self,
        _: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        for role in ["inlined", "outer"] {
            add(
                Prehashed::new(Function::named(format!("{}.{role}{}", self.0, frame.code.token()))).into(),
                0,
            );
        }
    }

    fn owns(&mut self, _: &Instance, addresses: &Range<Address>) -> bool {
        addresses.start.0 == if self.0 == "jvm" { 0x7000 } else { 0x8000 }
    }

    fn unwind_frame(
        &mut self,
        _: &Instance,
        stack: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        let caller = Cursor::caller(stack.word(cursor.sp, 8), cursor.sp + 16, cursor.fp);
        Some(Unwound {
            code: CodeId::new(site.runtime(), stack.word(cursor.sp, 0)),
            position: 0,
            caller: Ok(caller),
        })
    }
}

const fn toy(id: u8, mapping: &'static str, new: fn() -> Box<dyn Runtime>) -> RuntimeKind {
    RuntimeKind {
        id: RuntimeId(id),
        mapping,
        program: "",
        unwinds: true,
        lists_frames: false,
        is_dispatch: |_| false,
        is_trampoline: |_| false,
        new,
    }
}

#[test]
fn the_walk_passes_between_native_code_and_two_runtimes_in_both_directions() {
    const RUNTIMES: &[RuntimeKind] =
        &[toy(1, "[jvm]", || Box::new(Toy("jvm"))), toy(2, "[v8]", || Box::new(Toy("v8")))];
    const SP: u64 = 0x10_0000;
    let code = own_binary("").layout.code().next().unwrap().offset;
    let runtime = |start, path| process(5, Change::Map(Mapping { offset: code, ..mapping(start, path) }));
    // From the leaf: one runtime, a native frame with a frame pointer, the other runtime, the first, and native code.
    let words: [u64; 10] = [1, 0x1011, SP + 64, 0x8001, 2, 0x7001, 3, 0x1021, 0, 0];
    let mut registers =
        x86_64::Registers { ip: 0x7000, sp: SP, cs: 0x33, general: [u64::MAX; 16], ..Zeroable::zeroed() };
    registers.general[4] = SP + 16;
    let copy = StackCopy::at_sampled_frame(registers, bytemuck::cast_slice(&words).into());

    let mut run = Run::new(Config { runtimes: RUNTIMES, ..Config::default() });
    run.feed([
        process(5, Change::Exec),
        map(5, 0x1000, "/app"),
        runtime(0x3000, "/real/jvm"),
        runtime(0x4000, "/real/v8"),
    ]);
    run.feed([
        map(5, 0x7000, ""),
        map(5, 0x8000, ""),
        Sample { copy: Some(copy), ..sample(5, "app", &[]) }.into(),
    ]);
    let sums = run.finish();
    let stack = "app;[truncated];app+0x20;jvm.outer3;jvm.inlined3;v8.outer2;v8.inlined2;app+0x10;jvm.outer1;jvm.inlined1";
    expect(&sums, &[(stack, 1)]);
    let mappings: Vec<_> = sums.profile.mappings.iter().map(|mapping| &*mapping.path).collect();
    assert_eq!(mappings, ["[jvm]", "/app", "[v8]"]);
}

#[test]
fn files_of_code_that_no_runtime_owns_are_opened_twice_each() {
    const RUNTIMES: &[RuntimeKind] = &[toy(1, "[jvm]", || Box::new(Toy("jvm")))];
    let mut run = Run::new(Config { runtimes: RUNTIMES, ..Config::default() });
    let (opened, opens) = channel();
    run.host.on_open = Some(Box::new(move || opened.send(()).unwrap()));
    let starts = (1..=50).map(|number| number << 16);
    run.feed([process(5, Change::Exec)]);
    run.feed(starts.clone().map(|start| map(5, start, &format!("/{start}.dll"))));
    run.feed(starts.clone().chain(starts).map(|start| sample(5, "app", &[start]).into()));
    // Once in the search for runtimes, and once for its first sample.
    assert_eq!(opens.try_iter().count(), 2 * 50);
}
