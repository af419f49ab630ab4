//! The functions and lines that the offsets in one piece of code stand for.

use foldhash::HashMap;
use profiler_common::hash::mix;
use profiler_common::runtime::v8::{Code, Subject, SubjectKind, Tier, smi};
use profiler_support::clock;

use super::function::ScriptFunction;
use super::heap::Heap;
use super::maglev::{self, SAFEPOINT_HEADER_BYTES, SafepointTable};
use super::positions::{self, Position};
use super::script::Scripts;
use crate::runtimes::runtime::{Instance, SharedFunction, unknown_function};

const ARRAY_ITEMS: u32 = 16;
const MAX_TABLE_BYTES: usize = 1 << 20;
/// V8 inlines far fewer.
const MAX_CALLS: usize = 1024;
/// What the scripts of one piece of code may take together, and how many positions its inlined functions may have.
const MAX_SCRIPT_BYTES: usize = 96 << 20;
const MAX_INLINED_POSITIONS: usize = 1 << 20;
/// A position and the index of a function, with padding.
const CALL_BYTES: usize = 16;
/// In words after the id in the deoptimisation data.
const DEOPT_CALLS: u32 = 2;
const DEOPT_EXITS: u32 = 3;
/// Each has a bytecode offset, that of its translation, and that of its exit.
const DEOPT_ENTRIES: u32 = 6;

/// Each position holds from its offset on.
type Rows = Vec<(u32, Position)>;
/// Each inlined call's function, if that can be read, and its position.
type Calls = Vec<(Option<ScriptFunction>, Position)>;

pub struct Listing {
    content: Content,
    /// When its subject was found in the process.
    pub seen_ns: u64,
    pub is_from_eval: bool,
}

#[derive(PartialEq)]
struct Content {
    function: SharedFunction,
    /// Each holds from its offset on.
    rows: Vec<(u32, Line)>,
    /// The inlined calls. Each comes after the one that it lies in.
    calls: Vec<(SharedFunction, Line)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Line {
    /// 0 if it is not known.
    number: u32,
    /// The inlined call whose function it is in.
    call: Option<u16>,
}

impl Listing {
    pub fn describe(&self, offset: Option<u32>, add: &mut dyn FnMut(SharedFunction, u32)) {
        let Content { function, rows, calls } = &self.content;
        let mut line = at_offset(rows, offset);
        while let Some((inlined, caller)) = line.call.and_then(|call| calls.get(usize::from(call))) {
            add(inlined.clone(), line.number);
            line = *caller;
        }
        add(function.clone(), line.number);
    }

    pub fn bytes(&self) -> usize {
        let Content { function, rows, calls } = &self.content;
        let functions = calls.iter().map(|(function, _)| function).chain([function]);
        size_of_val(&**rows) + functions.map(|it| 200 + it.name.len() + it.file.len()).sum::<usize>()
    }
}

pub struct Reader<'a> {
    pub heap: &'a Heap<'a>,
    pub instance: &'a Instance<'a>,
    pub scripts: &'a mut Scripts,
    /// The sizes of bytecodes.
    pub sizes: &'a [u8],
    /// The size of each script that has been used, by its address. They are held until the listing is made.
    pub script_bytes: HashMap<u64, usize>,
}

impl Reader<'_> {
    /// The collector may move anything while it is read, so the result counts only if it is the same twice.
    pub fn read(&mut self, subject: Subject) -> Option<Listing> {
        let first = self.read_once(subject)?;
        let second = self.read_once(subject)?;
        (first.content == second.content && self.is_alive(subject)).then_some(first)
    }

    /// Whether the object at the subject's address has the subject's fingerprint.
    fn is_alive(&self, subject: Subject) -> bool {
        let (heap, shared) = (self.heap, subject.address + 1);
        let of_function = || {
            let is_function = heap.type_of(shared) == heap.layout.types.shared;
            is_function.then(|| heap.fingerprint(shared, heap.script_of(shared), heap.bytecode_of(shared)))
        };
        let fingerprint = match subject.kind {
            SubjectKind::Function => of_function(),
            SubjectKind::Baseline => {
                let size = heap.field(heap.data_of(shared), heap.layout.offsets.code_size) as u32;
                of_function().map(|function| mix(function, size.into()))
            }
            SubjectKind::Optimized => self.optimized_code(subject).map(|code| code.fingerprint(heap)),
        };
        fingerprint
            .is_some_and(|fingerprint| Subject::new(subject.kind, subject.address, fingerprint) == subject)
    }

    fn optimized_code(&self, subject: Subject) -> Option<Code> {
        Code::at(self.heap, subject.address).filter(|code| code.tier(self.heap.layout) == Tier::Optimized)
    }

    fn read_once(&mut self, subject: Subject) -> Option<Listing> {
        if !self.is_alive(subject) {
            return None;
        }
        let (shared, seen_ns) = (subject.address + 1, clock::monotonic_ns());
        let (function, positions, calls) = match subject.kind {
            SubjectKind::Function if self.heap.bytecode_of(shared) == 0 => {
                (ScriptFunction::builtin(self.heap, shared), Vec::new(), Vec::new())
            }
            SubjectKind::Function => (self.function(shared)?, self.bytecode_positions(shared), Vec::new()),
            SubjectKind::Baseline => {
                (self.function(shared)?, self.baseline_positions(shared).unwrap_or_default(), Vec::new())
            }
            SubjectKind::Optimized => {
                let code = self.optimized_code(subject)?;
                let shared = code.shared(self.heap);
                let (positions, calls) = if self.heap.layout.major == 13 && self.has_no_positions(&code) {
                    self.at_safepoints(&code, shared).unwrap_or_default()
                } else {
                    (self.optimized_positions(&code)?, self.inlined_calls(&code, shared)?)
                };
                (self.function(shared)?, positions, calls)
            }
        };
        let line = |position: Position| {
            let inside =
                position.call().map_or(Some(&function), |call| calls.get(usize::from(call))?.0.as_ref());
            Line { number: inside.map_or(0, |inside| inside.line(position)), call: position.call() }
        };
        let mut rows: Vec<_> =
            positions.into_iter().map(|(offset, position)| (offset, line(position))).collect();
        rows.dedup_by_key(|&mut (_, line)| line);
        rows.shrink_to_fit();
        let named = |callee: &Option<ScriptFunction>| {
            callee.as_ref().map_or_else(unknown_function, |callee| callee.function.clone())
        };
        let calls = calls.iter().map(|(callee, position)| (named(callee), line(*position))).collect();
        let is_from_eval = function.is_from_eval();
        Some(Listing { content: Content { function: function.function, rows, calls }, seen_ns, is_from_eval })
    }

    fn function(&mut self, shared: u64) -> Option<ScriptFunction> {
        let heap = self.heap;
        if heap.type_of(shared) != heap.layout.types.shared {
            return None;
        }
        let object = Some(heap.script_of(shared)).filter(|&script| script != 0)?;
        if !self.script_bytes.contains_key(&object)
            && self.script_bytes.values().sum::<usize>() > MAX_SCRIPT_BYTES
        {
            return None;
        }
        let script = self.scripts.get(heap, self.instance, object)?;
        self.script_bytes.insert(object, script.bytes());
        ScriptFunction::read(heap, shared, object, script)
    }

    /// There are none unless the embedder has asked for them, as Node does.
    fn bytecode_positions(&self, shared: u64) -> Rows {
        let (heap, bytecode) = (self.heap, self.heap.bytecode_of(shared));
        let table = self.bytes(heap.field(bytecode, heap.layout.offsets.bytecode_positions), ARRAY_ITEMS);
        positions::parse(&table.unwrap_or_default(), heap.layout.major)
    }

    fn baseline_positions(&self, shared: u64) -> Option<Rows> {
        let (heap, offsets) = (self.heap, &self.heap.layout.offsets);
        let bytecode = self.bytes(heap.bytecode_of(shared), offsets.bytecode_start)?;
        let lengths = self.bytes(heap.field(heap.data_of(shared), offsets.code_positions), ARRAY_ITEMS)?;
        positions::in_baseline(&self.bytecode_positions(shared), &bytecode, &lengths, self.sizes)
    }

    fn has_no_positions(&self, code: &Code) -> bool {
        self.heap.length(self.heap.field(code.object, self.heap.layout.offsets.code_positions)) == 0
    }

    fn optimized_positions(&self, code: &Code) -> Option<Rows> {
        let heap = self.heap;
        let table = self.bytes(heap.field(code.object, heap.layout.offsets.code_positions), ARRAY_ITEMS)?;
        let mut rows = positions::parse(&table, heap.layout.major);
        // A deoptimised frame returns to one of the exits at the code's end, and those have no positions.
        if let Ok(exits @ 1..) = u32::try_from(smi(code.deopt_field(heap, DEOPT_EXITS))) {
            rows.retain(|&(offset, _)| offset < exits - 1);
            rows.push((exits - 1, Position::default()));
        }
        Some(rows)
    }

    fn inlined_calls(&mut self, code: &Code, own: u64) -> Option<Calls> {
        let heap = self.heap;
        let table = self.bytes(code.deopt_field(heap, DEOPT_CALLS), ARRAY_ITEMS)?;
        let mut calls = Vec::new();
        for call in table.as_chunks::<CALL_BYTES>().0 {
            let [position, literal] = bytemuck::cast::<_, [u64; 2]>(*call);
            let position = Position(position);
            if calls.len() == MAX_CALLS
                || position.call().is_some_and(|outer| usize::from(outer) >= calls.len())
            {
                return None;
            }
            let callee = match literal as i32 {
                -1 => own,
                index => self.literal(code, index as u32),
            };
            calls.push((self.function(callee), position));
        }
        Some(calls)
    }

    /// Only calls get a position. `None` unless the tables agree with one another.
    fn at_safepoints(&mut self, code: &Code, own: u64) -> Option<(Rows, Calls)> {
        let (heap, end) = (self.heap, code.start + u64::from(code.size));
        let mut header = [0; SAFEPOINT_HEADER_BYTES];
        let table = heap.memory.read(end, &mut header).then(|| SafepointTable::new(header))??;
        let mut entries = vec![0; table.bytes()];
        heap.memory.read(end + SAFEPOINT_HEADER_BYTES as u64, &mut entries).then_some(())?;
        let data = heap.field(code.object, heap.layout.offsets.code_data);
        let translations = self.bytes(heap.field(data, ARRAY_ITEMS), ARRAY_ITEMS)?;

        let (mut rows, mut calls) = (Rows::new(), Vec::new());
        let (mut functions, mut inlined_positions) = (HashMap::default(), 0);
        for safepoint in table.parse(&entries).filter(|it| it.index <= u16::MAX.into()) {
            let entry = |word| smi(code.deopt_field(heap, DEOPT_ENTRIES + 3 * safepoint.index + word)) as u32;
            let mut position = None;
            for frame in maglev::frames(&translations, entry(1) as usize)? {
                let (shared, positions) = &*functions.entry(frame.literal).or_insert_with(|| {
                    let shared = self.literal(code, frame.literal);
                    let positions = self.bytecode_positions(shared);
                    inlined_positions += positions.len();
                    (shared, positions)
                });
                if inlined_positions > MAX_INLINED_POSITIONS {
                    return None;
                }
                let call = match position {
                    None if *shared == own && entry(2) == safepoint.exit => None,
                    Some(outer) if calls.len() < MAX_CALLS => Some(index_in(&mut calls, (*shared, outer))),
                    _ => return None,
                };
                position = Some(at_offset(positions, frame.offset).within(call));
            }
            let call_offset = safepoint.return_offset.checked_sub(1)?;
            rows.extend([(call_offset, position?), (safepoint.return_offset, Position::default())]);
        }
        Some((rows, calls.into_iter().map(|(shared, position)| (self.function(shared), position)).collect()))
    }

    fn literal(&self, code: &Code, index: u32) -> u64 {
        const WEAK_BIT: u64 = 2;
        let (heap, offsets) = (self.heap, &self.heap.layout.offsets);
        let literals = heap.field(heap.field(code.object, offsets.code_data), offsets.deopt_literals);
        heap.field(literals, ARRAY_ITEMS.wrapping_add(index.wrapping_mul(8))) & !WEAK_BIT
    }

    /// The content of a byte array, which starts at this offset.
    fn bytes(&self, array: u64, start: u32) -> Option<Vec<u8>> {
        let types = &self.heap.layout.types;
        let is_array = [types.bytes, types.trusted_bytes, types.bytecode].contains(&self.heap.type_of(array));
        let length =
            usize::try_from(self.heap.length(array)).ok().filter(|&it| it <= MAX_TABLE_BYTES && is_array)?;
        let mut bytes = vec![0; length];
        let at = array.wrapping_sub(1).wrapping_add(start.into());
        (length == 0 || self.heap.memory.read(at, &mut bytes)).then_some(bytes)
    }
}

/// What the last row that starts no later than the offset has.
fn at_offset<T: Copy + Default>(rows: &[(u32, T)], offset: Option<u32>) -> T {
    let reached = rows.partition_point(|&(start, _)| Some(start) <= offset);
    rows[..reached].last().map(|&(_, value)| value).unwrap_or_default()
}

/// Adds the call if it is new.
fn index_in(calls: &mut Vec<(u64, Position)>, call: (u64, Position)) -> u16 {
    let index = calls.iter().position(|known| *known == call).unwrap_or(calls.len());
    if index == calls.len() {
        calls.push(call);
    }
    index as u16
}
