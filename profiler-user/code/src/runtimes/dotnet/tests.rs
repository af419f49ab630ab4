use std::sync::Arc;

use bytemuck::Zeroable;
use profiler_common::record::ImageKey;
use profiler_common::runtime::dotnet::Image;
use profiler_common::runtime::{Memory, RuntimeBinary};
use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;

use super::descriptor::Descriptor;
use super::metadata::Metadata;
use super::pdb::{Pdb, SourceLines};
use super::reader::{Blob, Content, native_number};
use super::recognize::{Build, major_version};
use super::*;
use crate::runtimes::process_settings;

fn words(values: &[u16]) -> Vec<u8> {
    bytemuck::cast_slice(values).to_vec()
}

/// Builds metadata whose indices all have two bytes.
#[derive(Default)]
struct Builder {
    strings: Vec<u8>,
    blobs: Vec<u8>,
    rows: Vec<(u8, Vec<u16>)>,
}

impl Builder {
    fn text(&mut self, text: &str) -> u16 {
        self.strings.extend(text.bytes().chain([0]));
        (self.strings.len() - text.len() - 1) as u16
    }

    fn blob(&mut self, bytes: &[u8]) -> u16 {
        self.blobs.extend([bytes.len() as u8].iter().chain(bytes));
        (self.blobs.len() - bytes.len() - 1) as u16
    }

    fn row(&mut self, table: u8, cells: &[u16]) {
        self.rows.push((table, cells.into()));
    }

    fn finish(mut self) -> Vec<u8> {
        self.rows.sort_by_key(|(table, _)| *table);
        let present = self.rows.iter().fold(0u64, |set, (table, _)| set | 1 << table);
        let mut tables = [[0; 8], present.to_le_bytes(), [0; 8]].concat();
        for rows in self.rows.chunk_by(|one, next| one.0 == next.0) {
            tables.extend((rows.len() as u32).to_le_bytes());
        }
        tables.extend(self.rows.iter().flat_map(|(_, cells)| words(cells)));
        let (mut root, mut streams) =
            (b"BSJB\x01\0\x01\0\0\0\0\0\x04\0\0\0v4\0\0\0\0\x03\0".to_vec(), Vec::new());
        for (name, bytes) in
            [("#~\0\0", tables), ("#Strings\0\0\0\0", self.strings), ("#Blob\0\0\0", self.blobs)]
        {
            root.extend(
                [100 + streams.len(), bytes.len()].into_iter().flat_map(|it| (it as u32).to_le_bytes()),
            );
            root.extend(name.bytes());
            streams.extend(bytes);
        }
        root.resize(100, 0);
        [root, streams].concat()
    }
}

/// `Acme.Cart<T>` has two async overloads of `Pay`, and the state machine of the second.
fn assembly() -> Vec<u8> {
    let mut it = Builder::default();
    let [none, acme, system, list, cart, machine, pay, next, item, money] =
        ["", "Acme", "System", "List`1", "Cart`1", "<Pay>d__1`1", "Pay", "MoveNext", "T", "TMoney"]
            .map(|text| it.text(text));
    it.row(0x01, &[2, list, system]);
    it.row(0x02, &[0, 0, cart, acme, 0, 1, 1]);
    it.row(0x02, &[0, 0, machine, none, 0, 1, 3]);
    let signatures: [&[u8]; 3] = [
        &[0x20, 2, 0x01, 0x08, 0x14, 0x0e, 2, 0, 0],
        &[0x30, 1, 2, 0x01, 0x15, 0x12, 0x05, 1, 0x13, 0, 0x10, 0x1d, 0x1e, 0],
        &[0x20, 0, 0x01],
    ];
    for (name, signature) in [pay, pay, next].into_iter().zip(signatures) {
        let signature = it.blob(signature);
        it.row(0x06, &[0, 0, 0, 0, name, signature, 1]);
    }
    for (method, value) in [(1, "Acme.Cart`1+<Pay>d__0\0\0"), (2, "Acme.Cart`1+<Pay>d__1`1\0\0")] {
        let value = it.blob(value.as_bytes());
        it.row(0x0c, &[method << 5, 0, value]);
    }
    it.row(0x29, &[2, 1]);
    for (number, owner, name) in [(0, 2, item), (0, 4, item), (1, 4, money), (0, 5, money)] {
        it.row(0x2a, &[number, 0, owner, name]);
    }
    it.finish()
}

fn system_name(content: &Content, method: u32) -> Option<String> {
    let metadata = Metadata::open(content, 0)?;
    let tables = metadata.in_memory(content);
    Some(names::function(tables, names::type_of(tables, method)?, method)?.system_name)
}

#[test]
fn a_method_is_written_as_in_c_sharp_and_a_state_machine_as_its_method() {
    let generic = "Acme.Cart<T>.Pay<TMoney>(System.List<T>, ref TMoney[])";
    let found = [1, 2, 3, 4].map(|method| system_name(&Content(assembly()), method).unwrap_or_default());
    assert_eq!(found, ["Acme.Cart<T>.Pay(int, string[,])", generic, generic, ""]);
}

#[test]
fn a_compiled_expression_has_the_same_name_in_every_run() {
    let names = ["lambda_method17", "Sha256"].map(|name| names::dynamic_function(name).name);
    assert_eq!(names, ["lambda_method", "Sha256"]);
}

fn pdb() -> Vec<u8> {
    let mut it = Builder::default();
    let parts = ["", "src", "Cart.cs"].map(|part| it.blob(part.as_bytes()) as u8);
    let name = it.blob(&[b'/', parts[0], parts[1], parts[2]]);
    it.row(0x30, &[name, 0, 0, 0]);
    // Line 40 from 0, a hidden point at 3, line 38 from 5, and a line of another document from 9.
    let points = it.blob(&[0, 0, 0, 1, 40, 1, 3, 0, 0, 2, 1, 0x7f, 0x7d, 0, 0, 2, 4, 0, 1, 2, 0]);
    it.row(0x31, &[0, 0]);
    it.row(0x31, &[1, points]);
    it.finish()
}

#[test]
fn a_pdb_gives_a_method_its_file_and_lines() {
    let pdb = Pdb::read(&pdb()[..]).unwrap();
    let expected = SourceLines { file: "/src/Cart.cs".into(), points: vec![(0, 40), (5, 38), (9, 0)] };
    assert_eq!([1, 2, 3].map(|method| pdb.lines(method)), [None, Some(expected), None]);
}

#[test]
fn numbers_are_read_in_each_of_their_lengths() {
    let mut blob = Blob(&[0x03, 0xae, 0x57, 0xc0, 0, 0x40, 0, 0x7b, 0x80, 0x01, 0xff]);
    assert_eq!([blob.unsigned(), blob.unsigned(), blob.unsigned()], [Some(3), Some(0x2e57), Some(0x4000)]);
    assert_eq!([blob.signed(), blob.signed(), blob.signed()], [Some(-3), Some(-8192), None]);
    let content = Content(vec![0x18, 0x01, 0x04, 0x0f, 1, 2, 3, 4]);
    let found = [0, 1, 3].map(|at| native_number(&content, at).unwrap());
    assert_eq!(found, [(12, 1), (256, 3), (0x0403_0201, 8)]);
}

#[test]
fn both_encodings_of_boundaries_leave_out_the_prologue() {
    // A prologue at 0, the IL offset 0 at 4, and the IL offset 3 at 11.
    let nibbles = vec![0x05, 0x03, 0x01, 0x34, 0x70, 0x06];
    let packed = vec![0x05, 0x23, 0x02, 0x20, 0x70, 0xdc];
    for (version, bytes) in [(9, nibbles), (10, packed)] {
        let content = Content([&[0], &bytes[..], &[0; 24]].concat());
        assert_eq!(boundaries::of_compiled(&content, version, 0), Some(vec![(4, 0), (11, 3)]), "{version}");
    }
}

#[test]
fn an_entry_point_is_found_past_a_full_bucket() {
    // Of three buckets, the key 0x30 has the first, and then every second one.
    let mut words = [0u64; 40];
    (words[0], words[8]) = (64, 3);
    (words[16], words[20]) = (0x60, 0x1000 >> 1);
    let look_up =
        |words: &[u64], key| ready_to_run::look_up(&Content(bytemuck::cast_slice(words).to_vec()), 0, key);
    assert_eq!([look_up(&words, 0x60), look_up(&words, 0x0c)], [Some(0x1000), Some(0)]);
    (words[20], words[33], words[37]) = (words[20] | 1 << 63, 0x0c, 0x2000 >> 1);
    assert_eq!([look_up(&words, 0x60), look_up(&words, 0x0c)], [Some(0x1000), Some(0x2000)]);
}

#[test]
fn the_descriptor_overrides_the_offsets_that_it_has() {
    let json = r#"{"types": {"RealCodeHeader": {"MethodDesc": [32, "pointer"], "UnwindInfos": 44}},
        "globals": {"Map": [[1], "pointer"]}}"#;
    let header = [u64::from_le_bytes(*b"DNCCDAC\0"), (json.len() as u64) << 32, 56, 2, 40, 0, 0x77];
    let content = Content([bytemuck::cast_slice(&header), json.as_bytes()].concat());
    let descriptor = Descriptor::read(&content, 0).unwrap();
    let layout = attach::offsets(&descriptor, 10).layout;
    assert_eq!((layout.header_method, layout.header_functions, layout.header_function_count), (32, 44, 32));
    assert_eq!(["Map", "Other"].map(|name| descriptor.address_of(&content, name)), [Some(0x77), None]);
    assert_eq!(major_version(b"\0@(#)Version 10.0.25.52411 @Commit"), Some(10));
}

/// Where the parts of the small process below are.
const CODE: usize = 0x4100;
const IMAGE: usize = 0x5000;
const METADATA: usize = IMAGE + 0x200;

/// A .NET 8 whose one compiled method is the first of [`assembly`].
fn process() -> Vec<u8> {
    let mut bytes = vec![0; METADATA];
    let mut put = |at: usize, words: &[usize]| {
        words
            .iter()
            .zip(bytes[at..].chunks_mut(8))
            .for_each(|(word, into)| into.copy_from_slice(&word.to_le_bytes()))
    };
    let [fragment, section, heap, nibbles, header, chunk, of_type, module, file, image, loaded] =
        std::array::from_fn(|index| 0x3000 + 0x100 * index);
    for level in 0..6 {
        put(0x800 * level, &[0x800 * (level + 1)]);
    }
    put(fragment, &[0, 0, 0, section]);
    put(section, &[0x4000, 0x5000, 2, 0, 0, heap]);
    put(heap + 32, &[0x4000, nibbles]);
    put(nibbles, &[0x1000_0000 << 32]);
    put(CODE - 8, &[header]);
    put(header + 24, &[chunk + 24, 1 | 0x100 << 32, 0x400 | 0x400 << 32]);
    put(chunk, &[of_type, 0, 0, 1]);
    put(of_type + 8, &[1 << 16, 0, module]);
    put(module + 0x90, &[file]);
    put(file + 8, &[image]);
    put(image + 120, &[loaded]);
    put(loaded + 8, &[IMAGE, 1 << 32]);
    put(IMAGE + 0x38, &[0x40 << 32]);
    put(IMAGE + 0x40 + 24 + 112 + 8 * 14, &[0x180]);
    put(IMAGE + 0x188, &[METADATA - IMAGE]);
    [bytes, assembly(), vec![0; 64]].concat()
}

/// Attaches to the process, and names its method.
fn name_in(memory: &dyn Memory) -> Result<Option<SharedFunction>, Unsupported> {
    let (mut binary, unset) = (RuntimeBinary::zeroed(), Zeroable::zeroed());
    binary.settings[..3]
        .copy_from_slice(&bytemuck::cast::<_, [u64; 3]>(Build { version: 8, ..Build::zeroed() }));
    let instance = Instance {
        pid: 0,
        image: ImageKey(1),
        time_ns: 0,
        memory,
        binary: &binary,
        load_bias: 0,
        settings: &unset,
    };
    let Some(settings) = attach::attach(&instance)? else { return Ok(None) };
    let instance = Instance { settings: &process_settings(&settings), ..instance };
    Ok(Methods::default().get(&instance, CODE as u64, 0).map(|method| Arc::clone(&method.function)))
}

#[test]
fn a_layout_counts_only_if_it_leads_to_metadata_and_a_name_only_if_its_type_agrees() {
    let changed = |at: usize, byte: u8| {
        let mut bytes = process();
        bytes[at] = byte;
        name_in(&Content(bytes))
    };
    assert_eq!(name_in(&Content(process())).unwrap().unwrap().name, "Acme.Cart<T>.Pay");
    assert!(changed(METADATA, 0).unwrap_err().0.contains("unknown layout"));
    assert!(changed(0x3600 + 10, 2).unwrap().is_none());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn damaged_metadata_and_pdbs_are_read_calmly(damage in damage()) {
        let (assembly, pdb) = (assembly(), pdb());
        expect_calm(|| {
            let pdb = Pdb::read(&damage.apply(&pdb, 0..pdb.len())[..]);
            for method in 0..4 {
                system_name(&Content(damage.apply(&assembly, 0..assembly.len())), method);
                pdb.as_ref().map(|pdb| pdb.lines(method));
            }
        });
    }

    #[test]
    fn a_damaged_process_is_read_calmly(damage in damage(), part in 0..12usize) {
        let part = if part == 11 { IMAGE..METADATA } else { 0x3000 + 0x100 * part..0x3098 + 0x100 * part };
        expect_calm(|| drop(name_in(&Content(damage.apply(&process(), part)))));
    }

    #[test]
    fn any_bytes_are_read_calmly_as_tables(bytes in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..300)) {
        let content = Content(bytes);
        expect_calm(|| {
            for version in [9, 10] {
                boundaries::of_compiled(&content, version, 0);
            }
            ready_to_run::look_up(&content, 0, 0x30);
            ready_to_run::array_element(&content, 0, 5);
            Pdb::find(&content, Image { base: 0, is_mapped: false }, 0, "".as_ref());
        });
    }
}
