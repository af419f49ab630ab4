//! Listing a stack that is built by hand, with each version's offsets.

use bytemuck::Zeroable;
use profiler_common::record::ImageKey;
use profiler_common::runtime::php::{Function, Layout};
use profiler_common::runtime::{COUNTED_ANCHOR, MAX_RUNTIME_FRAMES, Memory};
use profiler_support::arch::Arch;
use proptest::prelude::*;

use super::layouts::LAYOUTS;
use super::*;

const GLOBALS: u64 = 8;

/// A process's memory, from address 0.
struct Heap {
    bytes: Vec<u8>,
    layout: Layout,
}

impl Heap {
    fn new(layout: &Layout) -> Self {
        Self { bytes: vec![0; 600], layout: *layout }
    }

    fn set(&mut self, base: u64, offset: u32, value: impl bytemuck::Pod) {
        let value = bytemuck::bytes_of(&value);
        self.bytes[base as usize + offset as usize..][..value.len()].copy_from_slice(value);
    }

    fn allocate(&mut self, bytes: u32) -> u64 {
        let start = self.bytes.len();
        self.bytes.resize(start + bytes.next_multiple_of(8) as usize, 0);
        start as u64
    }

    fn string(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        let offsets = self.layout.offsets;
        let at = self.allocate(offsets.string_data + text.len() as u32);
        self.set(at, offsets.string_type, self.layout.string_kind);
        self.set(at, offsets.string_length, text.len() as u64);
        self.bytes[at as usize + offsets.string_data as usize..][..text.len()]
            .copy_from_slice(text.as_bytes());
        at
    }

    /// Calls a function with one opline, which is on line 7. One without a file is internal. Returns the frame.
    fn call(&mut self, [class, name, file]: [&str; 3], is_top: bool) -> u64 {
        let (offsets, kind) =
            (self.layout.offsets, if file.is_empty() { Function::INTERNAL } else { Function::USER });
        let [class, name, file] = [class, name, file].map(|text| self.string(text));
        let [entry, opline, function, frame] = [16, 32, 192, 64].map(|bytes| self.allocate(bytes));
        self.set(entry, offsets.class_name, class);
        self.set(opline, offsets.opline_line, 7u32);
        self.set(function, 0, kind);
        self.set(function, offsets.function_name, name);
        self.set(function, offsets.function_class, if class == 0 { 0 } else { entry });
        self.set(function, offsets.function_file, file);
        self.set(function, offsets.function_oplines, opline);
        self.set(function, offsets.function_opline_count, 1u32);
        self.set(frame, offsets.frame_opline, opline);
        self.set(frame, offsets.frame_function, function);
        self.set(frame, offsets.frame_call_info, if is_top { self.layout.top_flag } else { 0 });
        self.set(frame, offsets.frame_previous, self.word(GLOBALS, offsets.globals_frame));
        self.set(GLOBALS, offsets.globals_frame, frame);
        frame
    }

    /// Runs a generator that two others wait for in `yield from`. The list has one placeholder for both of those.
    fn delegate(&mut self) {
        let (offsets, resumer) = (self.layout.offsets, self.word(GLOBALS, self.layout.offsets.globals_frame));
        let generators = [(); 3].map(|()| self.allocate(offsets.generator_placeholder + 64));
        for (index, name) in ["supply", "relay", "produce"].into_iter().enumerate() {
            let frame = self.call(["", name, "/app/Cart.php"], true);
            self.set(generators[index], offsets.generator_frame, frame);
            self.set(generators[index], offsets.generator_delegate, *generators.get(index + 1).unwrap_or(&0));
        }
        let placeholder = generators[0] + u64::from(offsets.generator_placeholder);
        self.set(placeholder, offsets.frame_this, generators[0]);
        self.set(placeholder, offsets.frame_previous, resumer);
        self.set(self.word(GLOBALS, offsets.globals_frame), offsets.frame_previous, placeholder);
    }

    fn word(&self, base: u64, offset: u32) -> u64 {
        (&self.bytes[..]).word(base, offset)
    }

    fn with_stack(layout: &Layout) -> Self {
        let mut heap = Self::new(layout);
        heap.call(["", "", "/app/index.php"], true);
        heap.call(["Cart", "total", "/app/Cart.php"], false);
        heap.call(["", "array_map", ""], true);
        heap.call(["", "price", "/app/Cart.php"], true);
        heap
    }

    /// Each frame as `name:line`, with a `|` after it if it ends a call of `execute_ex`.
    fn list(&self, php: &mut Php) -> (Vec<String>, bool) {
        let mut binary = RuntimeBinary::zeroed();
        let engine = Engine { globals: GLOBALS, layout: self.layout, ..Engine::zeroed() };
        bytemuck::bytes_of_mut(&mut binary.settings)[..size_of::<Engine>()]
            .copy_from_slice(bytemuck::bytes_of(&engine));
        let (memory, settings) = (&&self.bytes[..], &Zeroable::zeroed());
        let instance = Instance {
            pid: 1,
            image: ImageKey(1),
            time_ns: 0,
            memory,
            binary: &binary,
            load_bias: 0,
            settings,
        };
        let (frames, is_whole) =
            listing::list(&mut php.functions, &instance, &Thread::zeroed()).unwrap_or_default();
        let mut places = Vec::new();
        for frame in frames {
            let end = if frame.anchor == COUNTED_ANCHOR { "|" } else { "" };
            php.describe(None, frame, &mut |function, line| {
                places.push(format!("{}:{line}{end}", function.name))
            });
        }
        (places, is_whole)
    }
}

const STACK: [&str; 4] = ["price:7|", "array_map:0", "Cart::total:7", "{main:index.php}:7|"];
const GENERATORS: [&str; 3] = ["produce:7|", "relay:7", "supply:7"];

#[test]
fn every_layout_gives_names_lines_and_anchors() {
    for layout in LAYOUTS {
        assert_eq!(
            Heap::with_stack(layout).list(&mut Php::default()),
            (STACK.map(String::from).into(), true)
        );
    }
}

#[test]
fn a_generator_is_listed_under_those_that_yield_from_it() {
    for layout in LAYOUTS {
        let mut heap = Heap::with_stack(layout);
        heap.delegate();
        assert_eq!(heap.list(&mut Php::default()).0, [&GENERATORS[..], &STACK].concat());
    }
}

#[test]
fn a_function_in_a_freed_ones_place_has_its_own_name() {
    let mut php = Php::default();
    for [class, name] in [["Red", "mix"], ["Tan", "mix"], ["Tan", "dry"]] {
        let mut heap = Heap::new(&LAYOUTS[0]);
        heap.call([class, name, "/a.php"], false);
        assert_eq!(heap.list(&mut php).0, [format!("{class}::{name}:7")]);
    }
}

#[test]
fn a_freed_name_and_another_functions_opline_are_not_used() {
    let mut heap = Heap::with_stack(&LAYOUTS[0]);
    let offsets = heap.layout.offsets;
    let leaf = heap.word(GLOBALS, offsets.globals_frame);
    heap.set(leaf, offsets.frame_opline, heap.word(leaf, offsets.frame_opline) + 32);
    assert_eq!(heap.list(&mut Php::default()).0[0], "price:0|");
    // The allocator links a free block through its first word.
    let name = heap.word(heap.word(leaf, offsets.frame_function), offsets.function_name);
    heap.set(name, 0, 0x7f06_1234_5678u64);
    assert_eq!(heap.list(&mut Php::default()).0[..2], [":0|", "array_map:0"]);
}

#[test]
fn a_list_that_loops_ends_at_the_limit() {
    let mut heap = Heap::new(&LAYOUTS[0]);
    let frame = heap.call(["", "again", "/a.php"], false);
    heap.set(frame, heap.layout.offsets.frame_previous, frame);
    let (frames, is_whole) = heap.list(&mut Php::default());
    assert_eq!((frames.len(), is_whole), (MAX_RUNTIME_FRAMES, false));
}

#[test]
fn only_memory_that_ends_with_pointers_into_itself_is_the_jits() {
    let is_buffer = |pointers: [u64; 2]| {
        let memory = [&[0; 240][..], bytemuck::bytes_of(&pointers)].concat();
        jit::is_buffer(&&memory[..], &(Address(64)..Address(256)))
    };
    assert_eq!(
        [[200, 100], [100, 100], [0, 0], [300, 100], [100, 200]].map(is_buffer),
        [true, true, false, false, false]
    );
}

#[test]
fn on_arm64_compiled_code_is_unwound_from_the_evaluators_frame_pointer() {
    // sub sp, sp, #0x90; add x29, sp, #0x40; ldr x0, [x28]; br x0
    let mut code = [0xd102_43ffu32, 0x9101_03fd, 0xf940_0380, 0xd61f_0000].map(u32::to_le_bytes).concat();
    assert_eq!(jit::find_jump(Arch::Arm64, &code, 0x1000), None, "too short for the hybrid VM");
    code.resize(1 << 16, 0);
    let jit = jit::find_jump(Arch::Arm64, &code, 0x1000).unwrap();
    let unwound = jit.unwind(&&[][..], &Cursor::caller(0x9000, 0x7fe0, 0x8040)).unwrap();
    assert_eq!(unwound.caller, Ok(Cursor::caller(0x1010, 0x8000, 0x8040)));
}

#[test]
fn on_x86_64_what_a_stub_has_pushed_is_skipped() {
    let jit = Jit { after_jump: 0x1000, ..Jit::default() };
    // add rsp, 0x100; then filling.
    let code = &b"\x48\x81\xc4\x00\x01\x00\x00\x90\x90\x90\x90\x90\x90\x90\x90\x90"[..];
    let sp = |ip| jit.unwind(&code, &Cursor::caller(ip, 0x8000, 0)).unwrap().caller.unwrap().sp;
    assert_eq!([sp(0), sp(7)], [0x8100, 0x8000]);
}

proptest! {
    #![proptest_config(profiler_testing::seeded(512))]

    #[test]
    fn damaged_memory_is_survived_and_spoils_no_later_stack(
        damage in profiler_testing::damage(),
        layout in prop::sample::select(LAYOUTS),
    ) {
        let (mut whole, mut php) = (Heap::with_stack(&layout), Php::default());
        whole.delegate();
        let damaged = Heap { bytes: damage.apply(&whole.bytes, 480..whole.bytes.len()), layout };
        profiler_testing::expect_calm(|| assert!(damaged.list(&mut php).0.len() <= MAX_RUNTIME_FRAMES));
        prop_assert_eq!(whole.list(&mut php).0, [&GENERATORS[..], &STACK].concat());
    }

    #[test]
    fn any_code_is_survived_and_leads_into_the_evaluator(
        mut code in prop::collection::vec(any::<u8>(), 64),
        arch in prop::sample::select(&[Arch::X86_64, Arch::Arm64][..]),
        (ip, sp, fp) in (0..64u64, any::<u64>(), any::<u64>()),
    ) {
        // On x86-64: jmp rax. On arm64: mov x29, sp; br x0.
        code.extend_from_slice(match arch {
            Arch::X86_64 => b"\xff\xe0",
            Arch::Arm64 => b"\xfd\x03\x00\x91\x00\x00\x1f\xd6",
        });
        code.resize(4096, 0);
        if let Some(jit) = jit::find_jump(arch, &code, 0x1000) {
            let unwound = jit.unwind(&&code[..], &Cursor::caller(ip, sp, fp)).unwrap();
            prop_assert!((0x1000..=0x2000).contains(&unwound.caller.unwrap().ip));
        }
    }
}
