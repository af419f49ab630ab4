//! The step and the naming, on a small heap that is laid out as Node 20's.

use bytemuck::Zeroable;
use profiler_common::record::ImageKey;
use profiler_common::runtime::Memory;
use profiler_common::runtime::v8::{Layout, Offsets, Types};
use profiler_common::unwind::{Machine, Stop, x86_64};

use super::layouts::VERSIONS;
use super::*;

const BASE: u64 = 0x7f00_0000_0000;
const CODE: u64 = BASE + 0x1000;
const FP: u64 = BASE + 0x1800;
const CALLER: u64 = 0x40_1000;
const SOURCE: &str = "function tax() {\n  burn();\n}\nfunction total() {\n\n  tax();\n}";

const TYPES: Types = Types {
    bytes: 190,
    trusted_bytes: 190,
    bytecode: 191,
    code: 245,
    debug_info: 153,
    instructions: 252,
    interpreter_data: 159,
    scope_info: 261,
    script: 167,
    shared: 262,
};

/// `total` has bytecode, and optimised code with `tax` inlined.
#[derive(Clone)]
struct Process {
    bytes: Vec<u8>,
    /// Where the next object goes.
    top: u64,
    is_arm64: bool,
    link_register: u64,
    script: u64,
    deopt_data: u64,
}

impl Memory for Process {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let rest = self.bytes.get(at.wrapping_sub(BASE) as usize..).unwrap_or_default();
        rest.get(..into.len()).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

impl SampledThread for Process {
    fn register(&self, _: u8) -> u64 {
        self.link_register
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}

fn small(value: usize) -> u64 {
    (value as u64) << 32
}

fn position(before: &str, call: u64) -> u64 {
    call << 31 | (SOURCE.find(before).unwrap() as u64 + 1) << 1
}

/// Each row is an offset and a position, and the positions ascend.
fn position_table(rows: &[(u64, u64)]) -> Vec<u8> {
    let (mut table, mut last) = (Vec::new(), (u64::MAX, 0));
    for &row in rows {
        for mut number in [row.0.wrapping_sub(last.0) << 1, (row.1 - last.1) << 1] {
            while number > 127 {
                table.push(number as u8 | 128);
                number >>= 7;
            }
            table.push(number as u8);
        }
        last = row;
    }
    table
}

impl Process {
    fn new() -> Self {
        let bytes = vec![0; 0x2000];
        let mut it =
            Self { bytes, top: BASE + 8, is_arm64: false, link_register: 0, script: 0, deopt_data: 0 };
        let (source, folder, file) =
            (it.sized(8, SOURCE.as_bytes()), it.sized(8, b"/app/"), it.sized(8, b"a.js"));
        let path = it.object(41, &[small(9), folder, file]);
        it.script = it.object(TYPES.script, &[source, path, 0, 0, 0, 0, 0, small(70), 0, 0, 0, 0, 0, 0, 0]);
        let table = it.sized(TYPES.bytes, &position_table(&[(3, position("tax();", 0))]));
        let bytecode = it.object(TYPES.bytecode, &[small(9), 0, 0, table, 0, 0, 0]);
        let [tax, total] = [("tax", 1), ("total", 2)].map(|(name, id)| {
            let (text, start) = (it.sized(8, name.as_bytes()), SOURCE.find(name).unwrap() + name.len());
            let scope = it.object(TYPES.scope_info, &[small(3 << 12), 0, 0, text, 0, small(start)]);
            it.object(TYPES.shared, &[bytecode, scope, 0, it.script, 0, small(id)])
        });
        let table = it.sized(TYPES.bytes, &position_table(&[(80, position("burn", 1))]));
        let calls = it.sized(TYPES.bytes, bytemuck::bytes_of(&[position("tax();", 0), 0]));
        let literals = it.object(240, &[small(1), tax | 2]);
        it.deopt_data = it.object(175, &[0, 0, 0, literals, 0, 0, small(7), total, calls, small(200)]);
        let code = it.object(TYPES.code, &[0, it.deopt_data, table, CODE - 15, CODE, 13, 256]);
        let (map, closure) = (it.map(TYPES.instructions), it.object(2066, &[0, 0, total]));
        it.put(CODE - 16, &[map, code]);
        it.put(FP - 40, &[small(53 + 3), bytecode, 0, closure, closure, FP + 64, CALLER]);
        it
    }

    fn put(&mut self, at: u64, words: &[u64]) {
        self.bytes[(at - BASE) as usize..][..8 * words.len()].copy_from_slice(bytemuck::cast_slice(words));
    }

    fn allocate(&mut self, words: &[u64]) -> u64 {
        let at = self.top;
        self.put(at, words);
        self.top += 8 * words.len() as u64;
        at + 1
    }

    fn map(&mut self, kind: u32) -> u64 {
        self.allocate(&[0, u64::from(kind) << 32])
    }

    fn object(&mut self, kind: u32, fields: &[u64]) -> u64 {
        let map = self.map(kind);
        self.allocate(&[&[map], fields].concat())
    }

    /// A string or a byte array.
    fn sized(&mut self, kind: u32, content: &[u8]) -> u64 {
        let mut fields = vec![0; 1 + content.len().div_ceil(8)];
        fields[0] = small(content.len());
        bytemuck::cast_slice_mut(&mut fields[1..])[..content.len()].copy_from_slice(content);
        self.object(kind, &fields)
    }

    fn with_instance<T>(&self, work: impl FnOnce(&Instance) -> T) -> T {
        let layout = Layout {
            major: 11,
            is_arm64: self.is_arm64.into(),
            has_builtin_symbols: 1,
            wasm_marker: 8,
            feedback_slot: 5,
            regexp_kind: 3,
            baseline_kind: 11,
            types: TYPES,
            offsets: Offsets { instructions_start: 16, ..VERSIONS[1].offsets },
        };
        let mut binary = RuntimeBinary::zeroed();
        bytemuck::bytes_of_mut(&mut binary.settings)[..size_of::<Layout>()]
            .copy_from_slice(bytemuck::bytes_of(&layout));
        let (binary, settings) = (&binary, &process_settings(&layout));
        work(&Instance {
            pid: 0,
            image: ImageKey(1),
            time_ns: 0,
            memory: self,
            binary,
            load_bias: 0,
            settings,
        })
    }

    fn step(&self, cursor: Cursor) -> Option<Unwound> {
        let site = Site::generated(Address(cursor.address()), ID);
        self.with_instance(|instance| Engine::new().unwind_frame(instance, self, site, &cursor))
    }

    /// As the frames of the kernel are named: by a reader that has not seen their code.
    fn names(&self, unwound: &Unwound) -> String {
        let (mut names, frame) = (Vec::new(), RuntimeFrame::unwound(unwound.code, unwound.position, 0));
        let mut add = |function: SharedFunction, line| {
            names.push(format!("{}@{}:{line}", function.name, function.file))
        };
        self.with_instance(|instance| Engine::new().describe(Some(instance), frame, &mut add));
        names.join(" ")
    }
}

const INLINED: &str = "tax@/app/a.js:2 total@/app/a.js:6";
const UNKNOWN: &str = "@:0";

fn returning_to(ip: u64) -> Cursor {
    Cursor::caller(ip, FP - 64, FP)
}

fn sampled_at(ip: u64, sp: u64, fp: u64) -> Cursor {
    let mut registers = x86_64::Registers { ip, sp, ..Zeroable::zeroed() };
    (registers.general[4], registers.general[15]) = (fp, u64::MAX);
    registers.sampled_frame()
}

/// The interpreter is in no object of the heap.
const IN_INTERPRETER: u64 = BASE + 0x1f00;

#[test]
fn a_frame_has_its_functions_its_lines_and_its_caller() {
    let process = Process::new();
    let in_exit = CODE + 230;
    for (ip, names) in
        [(CODE + 150, INLINED), (in_exit, "total@/app/a.js:0"), (IN_INTERPRETER, "total@/app/a.js:6")]
    {
        let unwound = process.step(returning_to(ip)).unwrap();
        assert_eq!(process.names(&unwound), names);
        assert_eq!(unwound.caller.map(|it| (it.ip, it.sp, it.fp)), Ok((CALLER, FP + 16, FP + 64)));
    }
}

#[test]
fn what_has_taken_the_place_of_sampled_code_does_not_name_it() {
    let sampled = Process::new();
    for (ip, id) in [(CODE + 150, sampled.deopt_data - 1 + 56), (IN_INTERPRETER, sampled.script - 1 + 64)] {
        let (unwound, mut later) = (sampled.step(returning_to(ip)).unwrap(), sampled.clone());
        later.put(id, &[small(99)]);
        assert_eq!(later.names(&unwound), UNKNOWN);
    }
}

#[test]
fn a_copied_frame_whose_closure_has_moved_has_no_name_but_a_caller() {
    let mut process = Process::new();
    process.put(FP - 16, &[process.script]);
    for ip in [CODE + 150, IN_INTERPRETER] {
        let unwound = process.step(returning_to(ip)).unwrap();
        assert_eq!((process.names(&unwound), unwound.caller.unwrap().ip), (UNKNOWN.into(), CALLER));
    }
}

#[test]
fn a_source_that_the_collector_is_marking_gets_its_lines_afterwards() {
    let (whole, mut engine) = (Process::new(), Engine::new());
    let unwound = whole.step(returning_to(CODE + 150)).unwrap();
    let (mut marking, source) = (whole.clone(), whole.word(whole.script - 1, 8) - 1);
    marking.put(source, &[source]);
    let lines = [marking, whole].map(|process| {
        let (mut lines, frame) = (Vec::new(), RuntimeFrame::unwound(unwound.code, unwound.position, 0));
        process.with_instance(|it| engine.describe(Some(it), frame, &mut |_, line| lines.push(line)));
        lines
    });
    assert_eq!(lines, [vec![0], vec![2, 6]]);
}

#[test]
fn a_prologue_returns_to_the_owner_of_the_frame_pointer() {
    let (mut process, return_address) = (Process::new(), BASE + 0x1e08);
    process.put(FP - 16, &[process.script]);
    process.put(return_address - 8, &[0xe8 << 24]);
    process.put(FP - 80, &[FP, return_address]);
    let caller = |process: &Process, sp| {
        process.step(sampled_at(CODE + 4, sp, FP)).unwrap().caller.map(|it| (it.ip, it.sp, it.fp))
    };
    for sp in [FP - 72, FP - 80] {
        assert_eq!(caller(&process, sp), Ok((return_address, FP - 64, FP)));
    }
    assert_eq!(caller(&process, FP - 64), Err(Stop::NoRule));
    (process.is_arm64, process.link_register) = (true, return_address);
    assert_eq!(caller(&process, FP - 64), Ok((return_address, FP - 64, FP)));
}

#[test]
fn damaged_memory_ends_no_step_or_name_in_a_panic_or_a_loop() {
    let (whole, mut random, mut outcomes) = (Process::new(), fastrand::Rng::with_seed(8), [0; 2]);
    for _ in 0..3000 {
        let mut process = Process { is_arm64: random.bool(), ..whole.clone() };
        for _ in 0..random.usize(1..8) {
            let mut place = || {
                if random.u8(..8) == 0 {
                    FP - 48 + 8 * random.u64(..8)
                } else {
                    random.u64(BASE..whole.top) & !7
                }
            };
            let (at, other) = (place(), place());
            let words = [
                other + 1,
                other,
                whole.word(other, 0),
                small(random.usize(..300)),
                random.u64(..),
                u64::MAX,
            ];
            process.put(at, &[random.choice(words).unwrap()]);
        }
        let ip = random.choice([CODE + 4, CODE + 150, IN_INTERPRETER]).unwrap();
        let cursor =
            if random.bool() { returning_to(ip) } else { sampled_at(ip, FP - 8 * random.u64(..9), FP) };
        let unwound = process.step(cursor).unwrap();
        assert!(unwound.caller.into_iter().all(|caller| caller.sp >= cursor.sp && caller != cursor));
        let names = process.names(&unwound);
        assert!(names.len() < 4096, "{names}");
        outcomes[usize::from(names == UNKNOWN)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
