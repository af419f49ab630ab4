use std::fs;

use profiler_tests::{CHAIN, Stacks, Workspace};

const SPLIT: &str = "$CC -g $SRC/chain.c -o app; objcopy --only-keep-debug app app.debug; strip app";
const BY_BUILD_ID: &str = "id=$(readelf -n app | sed -n 's/.*Build ID: //p')
    mkdir -p store/.build-id/${id:0:2}; mv app.debug store/.build-id/${id:0:2}/${id:2}.debug";

fn with_inlining() -> String {
    format!("{CHAIN} inlined burn spin")
}

#[test]
fn dwarf_gives_inlined_functions() {
    for flags in ["-gdwarf-4", "-gdwarf-5 -gz"] {
        Workspace::built(&format!("$CC {flags} $SRC/chain.c -o app"))
            .record("./app 0.3")
            .stacks
            .expect_whole(&with_inlining());
    }
}

#[test]
fn a_debug_link_is_followed() {
    let workspace = Workspace::built(&format!(
        "{SPLIT}; objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug"
    ));
    workspace.record("./app 0.3").stacks.expect_whole(&with_inlining());
}

#[test]
fn another_builds_debug_file_is_not_used() {
    let other = "objcopy --add-gnu-debuglink=app.debug app; $CC -g $SRC/deep.c -o app.debug";
    let stacks = Workspace::built(&format!("{SPLIT}; {other}")).record("./app 0.3").stacks;
    stacks.expect_some("app+0x* app+0x* app+0x*");
    stacks.expect_none("leaf");
}

#[test]
fn a_build_id_folder_is_searched() {
    let workspace = Workspace::built(&format!("{SPLIT}; {BY_BUILD_ID}"));
    workspace.succeed("$RECORD --debug-dir store -- ./app 0.3").stacks.expect_whole(&with_inlining());
}

#[test]
fn mini_debug_info_is_read() {
    let embed = "objcopy -S --keep-symbols=kept app.debug mini; xz mini; rm app.debug
        objcopy --add-section .gnu_debugdata=mini.xz app";
    let workspace = Workspace::built(&format!("{SPLIT}; nm app.debug | cut -c20- > kept; {embed}"));
    workspace.record("./app 0.3").stacks.expect_whole(CHAIN);
}

#[test]
fn an_unnamed_function_is_one_box_and_can_be_named_later() {
    let workspace = Workspace::built(&format!("{SPLIT}; mkdir loose; mv app.debug loose"));
    let outcome =
        workspace.succeed("$RECORD -o saved.pb.gz -- ./app 0.5; nm loose/app.debug | grep ' leaf$'");
    let leaf = u64::from_str_radix(outcome.stdout.split(' ').next().unwrap(), 16).unwrap();
    outcome.stacks.matching("app+0x* app+0x* app+0x* app+0x*").expect_share(&format!("app+{leaf:#x}"), 1.0);
    assert!(outcome.stats["unnamed_share"].as_f64().unwrap() > 0.5);
    assert!(outcome.stats["blame"][0]["binary"].as_str().unwrap().ends_with("/app"));
    outcome.expect_said("profiler symbolize");

    let as_nobody = "cp $PROFILER .; rm app; chown 65534 saved.pb.gz
        setpriv --reuid 65534 ./profiler symbolize saved.pb.gz --debug-dir loose -o -";
    let named = Stacks::parse(&workspace.succeed(as_nobody).stdout);
    named.expect_whole(&with_inlining());
    named.expect_none("app+0x*");
    assert_eq!(named.total(), outcome.stacks.total());
}

#[test]
fn cpp_is_demangled() {
    let stacks = Workspace::built("$CXX -g $SRC/shapes.cc -o app").record("./app").stacks;
    stacks.expect_whole("_start .. main shapes::Circle<int>::area shapes::Circle<int>::measure");
}

/// The arm64 guests have no Rust compiler.
#[test]
#[cfg(target_arch = "x86_64")]
fn rust_is_demangled() {
    let workspace =
        Workspace::built("rustc -O --edition 2024 -D warnings -C strip=debuginfo $SRC/traits.rs -o app");
    let stacks = workspace.record("./app").stacks;
    stacks.expect_whole("_start .. traits::main <traits::Circle·as·traits::Shape>::area");
}

#[test]
fn the_vdso_and_plt_stubs_have_names() {
    let workspace = Workspace::built("$CC -fno-builtin -Wl,-z,lazy $SRC/frames.c -o app -pthread");
    let stacks = workspace.succeed("$PROFILER -F 999 -o out.folded -- ./app 0.25").stacks;
    stacks.expect_some("read_clock clock_gettime __*_clock_gettime");
    stacks.expect_none("app+0x*");
    let workspace = Workspace::built("$CC -no-pie -fno-pie -Wl,-z,lazy $SRC/stub.c -o app");
    workspace.record("./app").stacks.expect_whole("_start .. main getppid@plt");
}

/// Each program still runs, as the loader reads none of what is damaged.
#[test]
fn a_damaged_binary_costs_only_its_own_names() {
    let workspace = Workspace::built("$CC -g $SRC/chain.c -o app");
    let whole = fs::read(workspace.path("app")).unwrap();
    let sections = u64::from_le_bytes(whole[0x28..0x30].try_into().unwrap()) as usize;
    let unloaded = whole.windows(4).position(|bytes| bytes == b"GCC:").unwrap();
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [Damage; 4] = [
        &|bytes| bytes.truncate(sections + 100),
        &|bytes| bytes[0x28..0x30].fill(0xff),
        &|bytes| bytes[sections..].iter_mut().step_by(7).for_each(|byte| *byte = 0xfe),
        &|bytes| bytes[unloaded..sections].iter_mut().step_by(13).for_each(|byte| *byte ^= 0x81),
    ];
    for (number, damage) in damages.iter().enumerate() {
        let mut bytes = whole.clone();
        damage(&mut bytes);
        fs::write(workspace.path(&format!("damaged{number}")), bytes).unwrap();
    }
    let outcome = workspace.record("sh -ec 'chmod +x damaged*; for it in damaged* app; do ./$it 0.15; done'");
    (0..damages.len())
        .for_each(|number| outcome.stacks.expect_some(&format!("damaged{number} * __libc_start_main")));
    outcome.stacks.expect_some(&format!("app {CHAIN}"));
    assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
}
