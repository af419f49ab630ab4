use super::*;

const KALLSYMS: &str = "1000 T _stext\n1000 T first\n1000 t alias\n1100 T __pfx_second\n1110 T second\n\
        1180 D data\n2000 D _etext\n5000 t $x\t[disk]\n5000 t inside\t[disk]\n5800 t bpf_prog_00_filter\t[bpf]\n";

fn parse(kallsyms: &str, modules: &str) -> KernelSymbols {
    KernelSymbols::listed(List::read(kallsyms.as_bytes(), 0), modules)
}

fn describe(symbols: &mut KernelSymbols, address: u64) -> String {
    symbols.modules_checked = true;
    let frame = symbols.find(address);
    format!("{} {} {:x}", frame.module, frame.name.unwrap_or_default(), frame.offset)
}

#[test]
fn an_address_is_named_only_inside_known_code() {
    let mut symbols = parse(KALLSYMS, "disk 4096 0 - Live 0x5000\n");
    let found =
        [0xfff, 0x1000, 0x1100, 0x1190, 0x2000, 0x5010, 0x5810, 0x6000].map(|at| describe(&mut symbols, at));
    let (core, unknown) = (|rest| format!("{CORE} {rest}"), || "[kernel]  0".to_owned());
    let module = "[disk] inside 10".to_owned();
    assert_eq!(
        found,
        [
            unknown(),
            core("first 0"),
            core("first 100"),
            core("second 190"),
            unknown(),
            module,
            unknown(),
            unknown()
        ]
    );
}

#[test]
fn a_return_address_belongs_to_the_call_and_an_interrupted_one_to_itself() {
    for (callee, caller) in
        [("asm_irq", "next"), ("el1h_64_irq", "next"), ("el1h_64_irq_handler", "ends_in_call")]
    {
        let list =
            format!("1000 T _stext\n1000 T ends_in_call\n1100 T next\n1200 T {callee}\n2000 T _etext\n");
        let frames = parse(&list, "").stack(&[0x1100, 0x1210, 0x1100, 0x1100]);
        assert_eq!(
            frames.into_iter().map(|frame| frame.name.unwrap().to_string()).collect::<Vec<_>>(),
            ["next", callee, caller, "ends_in_call"]
        );
    }
}

#[test]
fn the_kernels_own_code_ends_where_its_answers_do() {
    let answer = |address| if (3 << 20..9 << 20).contains(&address) { "0x0" } else { "code+0x0/0x10" };
    let mut ask: Ask = Box::new(move |address| Some(answer(address).into()));
    assert_eq!(names::core_end(&mut ask, 0x1000), 0x30_1000);
}

#[test]
fn a_bpf_program_is_named_while_it_is_loaded() {
    let mut symbols = parse(KALLSYMS, "");
    symbols.add_listed(GeneratedCode { addresses: 0x5800..0x5840, name: "short".into() });
    assert_eq!(describe(&mut symbols, 0x5820), "[bpf] bpf_prog_00_filter 20");
    symbols.add(GeneratedCode { addresses: 0x57f0..0x5810, name: "next".into() });
    assert_eq!(describe(&mut symbols, 0x5800), "[bpf] next 10");
    assert_eq!(describe(&mut symbols, 0x5820), "[kernel]  0");
}

#[test]
fn a_list_from_another_boot_is_moved_and_names_no_module() {
    let mut symbols = KernelSymbols::default();
    symbols.use_list(KALLSYMS, 0x8000 - symbol_address(KALLSYMS, "first").unwrap(), &[]);
    let found = [0x8110, 0x1110, 0xc010].map(|address| describe(&mut symbols, address));
    assert_eq!(found, [&format!("{CORE} second 110"), "[kernel]  0", "[kernel]  0"]);
}

#[test]
fn hidden_addresses_give_no_names() {
    let mut symbols = parse("0 T _stext\n0 T first\n0 T _etext\n", "disk 4096 0 - Live 0x0\n");
    assert_eq!(describe(&mut symbols, 0x10), "[kernel]  0");
}

fn asking() -> KernelSymbols {
    let ask = |address: u64| {
        let answer = match address & !0xff {
            0x1000 => "first+0x0/0x100",
            0x1100 => "__pfx_second+0x0/0x10",
            0x5000 => "inside+0x0/0x100 [disk]",
            0x5800 => "bpf_prog_0123456789abcdef_filter+0x0/0x40",
            0x5900 => "ftrace_trampoline+0x0/0x40 [__builtin__ftrace]",
            0x5a00 => "gone+0x0/0x40 [other]",
            _ => "0x2000",
        };
        Some(answer.to_owned())
    };
    KernelSymbols::with_names(Names::Asked(Box::new(ask)), 0x1000..0x3000, "disk 4096 0 - Live 0x5000\n")
}

#[test]
fn the_kernels_own_answers_name_only_its_code_and_its_modules() {
    let mut symbols = asking();
    let found = [0x1010, 0x1100, 0x5010].map(|at| describe(&mut symbols, at));
    assert_eq!(found, [&format!("{CORE} first 10"), &format!("{CORE} second 100"), "[disk] inside 10"]);
    for address in [0x2000, 0x5810, 0x5910, 0x5a00] {
        assert_eq!(describe(&mut symbols, address), "[kernel]  0");
    }
    symbols.add_listed(GeneratedCode { addresses: 0x5800..0x5840, name: "short".into() });
    assert_eq!(describe(&mut symbols, 0x5810), "[bpf] bpf_prog_0123456789abcdef_filter 10");
}
