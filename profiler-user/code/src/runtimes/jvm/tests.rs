use std::cell::Cell;

use bytemuck::Zeroable;
use profiler_common::hash::mix;
use profiler_common::record::ImageKey;
use profiler_common::runtime::Memory;
use profiler_common::runtime::jvm::Method;

use super::recognize::Symbols;
use super::*;

const METHOD: u64 = 0x100;

/// A process's memory from the address 0 on. After so many reads it becomes the second image.
struct Process {
    images: [Vec<u8>; 2],
    reads_left: Cell<u32>,
}

impl Memory for Process {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let left = self.reads_left.replace(self.reads_left.get().saturating_sub(1));
        let bytes =
            self.images[usize::from(left == 0)].get(at as usize..).and_then(|rest| rest.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

fn settings() -> Settings {
    let mut settings = Settings::zeroed();
    let (step, names) = (&mut settings.vm.offsets, &mut settings.offsets);
    (step.const_method_name, names.const_method_signature, names.const_method_flags) = (8, 10, 12);
    (step.pool_size, names.source_file, step.symbol_length, step.symbol_body) = (16, 8, 2, 4);
    settings.vm.version = 17;
    settings
}

/// A class with one method. Its symbols' random bits are the first letter of its name.
fn image(class: &str, method: &str) -> Vec<u8> {
    let mut bytes = vec![0; 0x800];
    let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
    // The method, its `ConstMethod`, the constant pool with two entries, and the class.
    for (at, pointer) in [
        (METHOD as usize, 0x200u64),
        (0x200, 0x300),
        (0x300, 0x400),
        (0x318, 0x600),
        (0x320, 0x700),
        (0x400, 0x500),
    ] {
        put(at, &pointer.to_le_bytes());
    }
    put(0x208, &[1, 0, 2, 0]);
    for (at, text) in [(0x500, class), (0x600, method), (0x700, "()V")] {
        put(at, &[&[class.as_bytes()[0], 0, text.len() as u8, 0], text.as_bytes()].concat());
    }
    bytes
}

fn names(memory: &dyn Memory, settings: &Settings, token: Token) -> Vec<String> {
    let (binary, settings) = (&Zeroable::zeroed(), &process_settings(settings));
    let instance =
        Instance { pid: 1, image: ImageKey(1), time_ns: 1, memory, binary, load_bias: 0, settings };
    let ((code, position), mut names) = (token.pack(), Vec::new());
    let frame = RuntimeFrame::unwound(code, position, 0);
    Jvm::default().describe(Some(&instance), frame, &mut |function, _| names.push(function.name.clone()));
    names
}

#[test]
fn a_method_that_is_replaced_at_any_moment_has_its_own_name_or_none() {
    let process = |reads| Process {
        images: [image("Red", "first"), image("Tan", "other")],
        reads_left: Cell::new(reads),
    };
    let check = Method::read(&process(99), &settings().vm, METHOD).unwrap().check();
    let token = Token::Interpreted { method: METHOD, check, bytecode: 0 };
    let mut found: Vec<_> = (0..60).flat_map(|reads| names(&process(reads), &settings(), token)).collect();
    found.dedup();
    assert_eq!(found, ["", "Red.first"]);
}

#[test]
fn a_class_differs_from_another_in_its_place_whatever_their_symbols_random_bits_are() {
    let check = |bytes: &[u8]| Method::read(&bytes, &settings().vm, METHOD).unwrap().check();
    let red = image("Red", "run");
    assert_ne!(check(&red), check(&image("Rex", "run")));
    // Its symbol's address differs in the very bit in which its random bits do.
    let mut moved = image("Bed", "run");
    moved.copy_within(0x500..0x510, 0x510);
    moved[0x400] = 0x10;
    assert_ne!(check(&red), check(&moved));
}

#[test]
fn a_name_is_kept_until_its_own_process_has_ended() {
    let (bytes, settings, mut jvm) = (image("Red", "first"), settings(), Jvm::default());
    let check = Method::read(&&bytes[..], &settings.vm, METHOD).unwrap().check();
    let (code, position) = Token::Interpreted { method: METHOD, check, bytecode: 0 }.pack();
    let (binary, settings) = (&Zeroable::zeroed(), &process_settings(&settings));
    let mut name_after = |ended: u64, memory: &[u8]| {
        jvm.forget_processes(&[ImageKey(ended)].into_iter().collect());
        let instance = Instance {
            pid: 1,
            image: ImageKey(1),
            time_ns: 1,
            memory: &memory,
            binary,
            load_bias: 0,
            settings,
        };
        let (frame, mut name) = (RuntimeFrame::unwound(code, position, 0), String::new());
        jvm.describe(Some(&instance), frame, &mut |function, _| name.clone_from(&function.name));
        name
    };
    assert_eq!(
        [name_after(2, &bytes), name_after(2, &[]), name_after(1, &[])],
        ["Red.first", "Red.first", ""]
    );
}

#[test]
fn a_method_is_named_although_the_kernel_could_not_read_its_symbols() {
    let process = |bytes| Process { images: [Vec::new(), bytes], reads_left: Cell::new(0) };
    let resident = process(image("Red", "first")[..0x500].into());
    let check = Method::read(&resident, &settings().vm, METHOD).unwrap().check();
    let token = Token::Interpreted { method: METHOD, check, bytecode: 0 };
    assert_eq!(names(&process(image("Red", "first")), &settings(), token), ["Red.first"]);
}

#[test]
fn damaged_memory_gives_one_frame_for_each_token_and_never_a_panic() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let words = (0..0x200).map(|_| [0, 1, random.u64(..0x1000) & !7, random.u64(..)][random.usize(..4)]);
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let memory = Process { images: [bytes.clone(), bytes], reads_left: Cell::new(0) };
        let mut settings = settings();
        (settings.vm.version, settings.vm.heaps[0].memory.bytes) = ([8, 17, 25][seed as usize % 3], 0x1000);
        (settings.vm.log2_segment_bytes, settings.stub_list) = (3, 8);
        let blob = mix(seed, 0) as u32 & 0xff8;
        let (id, method) = (memory.word(blob.into(), 0) as u32 & Token::ID_MASK, u64::from(blob));
        let check = Method::read(&memory, &settings.vm, method).map_or(0, |method| method.check());
        for token in [
            Token::Interpreted { method, check, bytecode: 3 },
            Token::Compiled { blob, compile_id: id, offset: 3 },
            Token::Stub { blob, name: id, offset: 3 },
        ] {
            assert_eq!(names(&memory, &settings, token).len(), 1, "seed {seed}");
        }
    }
}

#[test]
fn a_jvm_whose_tables_are_still_being_filled_in_is_asked_again() {
    // Both tables have one row, whose columns all lead to one text, and the next row is still empty.
    let words = [0, 32, 8, u64::from(b'x'), 24, 0, 0, 0];
    let symbols = Symbols { structs: 8, types: 8, struct_stride: 16, type_stride: 16, ..Zeroable::zeroed() };
    let (mut bytes, mut binary) = (bytemuck::bytes_of(&words).to_vec(), RuntimeBinary::zeroed());
    bytes.resize(512, 0);
    bytemuck::bytes_of_mut(&mut binary.settings)[..size_of::<Symbols>()]
        .copy_from_slice(bytemuck::bytes_of(&symbols));
    let (memory, settings) = (&&bytes[..], &Zeroable::zeroed());
    assert!(structs::Structs::read(memory, &symbols, 0).is_some());
    let instance =
        Instance { pid: 1, image: ImageKey(1), time_ns: 1, memory, binary: &binary, load_bias: 0, settings };
    assert!(matches!(Jvm::default().attach(&instance), Ok(None)));
}

#[test]
fn a_copy_is_trusted_only_if_no_collection_can_have_followed_it() {
    let mut unloading = Unloading::default();
    let mut may_have_followed = |address: u64, count: u8, time_ns: u64| {
        let memory =
            &Process { images: [vec![0, 0, 0, 0, count, 0, 0, 0], Vec::new()], reads_left: 9.into() };
        let settings = &process_settings(&Settings { next_collection: address, ..settings() });
        let (image, binary) = (ImageKey(1), &Zeroable::zeroed());
        unloading.may_have_followed(&Instance {
            pid: 1,
            image,
            time_ns,
            memory,
            binary,
            load_bias: 0,
            settings,
        })
    };
    assert!(!may_have_followed(4, 0, 1));
    assert!(may_have_followed(4, 1, 2));
    assert!(!may_have_followed(4, 1, u64::MAX));
    assert!(may_have_followed(400, 1, u64::MAX), "the count cannot be read");
}
