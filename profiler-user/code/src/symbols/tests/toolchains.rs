//! What compilers, assemblers and linkers do to names.

use super::*;

/// The linker drops `ghost` and `second_ghost`, whose DWARF then covers the live code. Their calls are far from
/// their starts, where gold puts them at their own offsets.
const GHOSTS: &str = r#"
#define FILL(bytes) __asm__ volatile(".fill " #bytes ",1,0x90")
static inline __attribute__((always_inline)) void ghost_inline(void) { FILL(9000); }
void ghost(void) { FILL(100); }
void second_ghost(void) { FILL(100); ghost_inline(); FILL(1); }
static inline __attribute__((always_inline)) void inner(void) { FILL(8); }
int plain(void);
__attribute__((section(".text.live"))) int main(void) { inner(); return plain() + 1; }
"#;

#[test]
fn discarded_code_names_nothing_whichever_linker_marked_it() {
    let folder = built(GHOSTS, "echo 'int plain(void) { return 0; }' | gcc -O2 -c -x c - -o plain.o
        for compiler in gcc clang; do for version in 4 5; do for sections in function-sections no-function-sections; do
            $compiler -O2 -gdwarf-$version -f$sections -c app.c
            for linker in bfd gold lld mold; do
                gcc -fuse-ld=$linker -Wl,--gc-sections app.o plain.o -o app-$compiler-$version-$sections-$linker
            done
        done; done; done; rm *.o app.c");
    for app in std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let names = names_at(&app);
        assert!(names.contains("main>inner") && names.contains("plain"), "{app:?}: {names:?}");
        assert!(!names.iter().any(|name| name.contains("ghost")), "{app:?}: {names:?}");
    }
}

#[test]
fn folded_functions_name_their_twin_and_aliases_do_not() {
    let source = r#"
        #define KEPT __attribute__((noipa)) int
        KEPT width(int x) { return x * 3; }
        KEPT height(int x) { return x * 3; }
        KEPT one(int x) { return x * 5; }
        KEPT two(int x) { return x * 5; }
        KEPT three(int x) { return x * 5; }
        KEPT __find(int x) { return x * 7; }
        int find(int) __attribute__((alias("__find")));
        int search(int) __attribute__((weak, alias("__find")));
        int main(int x, char **) { return width(x) + height(x) + one(x) + two(x) + three(x) + find(x); }"#;
    let script = "gcc -O2 -g -ffunction-sections -c app.c
        for linker in gold lld; do gcc -fuse-ld=$linker -Wl,--icf=all app.o -o $linker; done
        sed '/alias/d; s/ find/ __find/' app.c | g++ -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all -x c++ - -o cpp";
    let folder = built(source, script);
    for (app, expected) in [
        ("gold", ["height [or width]", "three [or one, …]", "find"]),
        ("lld", ["width [or height]", "one [or three, …]", "find"]),
        ("cpp", ["height [or width]", "one [or three, …]", "__find"]),
    ] {
        let names = names_at(folder.path().join(app));
        assert!(expected.iter().all(|&name| names.contains(name)), "{app}: {names:?}");
    }
}

#[test]
fn inlined_functions_without_linkage_names_have_their_scopes() {
    let source = r#"
        #define WORK __attribute__((always_inline)) { asm volatile("nop"); }
        #define INLINE inline __attribute__((always_inline))
        namespace { struct Reader { INLINE void run() { asm volatile("nop"); } struct Part; }; }
        namespace { struct Reader::Part { INLINE void run() { asm volatile("nop"); } }; }
        namespace shop {
            namespace { class Writer { public: INLINE void run(); }; void Writer::run() { asm volatile("nop"); } }
            static INLINE void count() { asm volatile("nop"); }
            extern "C" INLINE void plain() { asm volatile("nop"); }
        }
        int main() {
            Reader().run(); Reader::Part().run(); shop::Writer().run(); shop::count(); shop::plain();
            []() WORK();
        }"#;
    let script =
        "g++ -O2 -g app.c -o plain; g++ -O2 -g -flto app.c -o lto; g++ -O2 -g -gsplit-dwarf app.c -o split
        cp plain dwz; cp plain other; dwz -m shared -r dwz other";
    let folder = built(source, script);
    for app in ["plain", "lto", "split", "dwz"] {
        let names = names_at(folder.path().join(app));
        let inlined: Vec<_> = names.iter().filter_map(|name| name.strip_prefix("main>")).collect();
        let expected = [
            "(anonymous namespace)::Reader::Part::run",
            "(anonymous namespace)::Reader::run",
            "main::{lambda}::operator()",
            "plain",
            "shop::(anonymous namespace)::Writer::run",
            "shop::count",
        ];
        assert_eq!(inlined, expected, "{app}");
    }
}

#[test]
fn inlined_lambdas_know_where_they_start() {
    let lambda = r#"[]() __attribute__((always_inline)) { asm volatile("nop"); }();"#;
    let folder = built(&format!("int main() {{\n{lambda}\n{lambda}\n}}"), "g++ -O2 -g app.c -o app");
    let lines = namings_in(&std::fs::read(folder.path().join("app")).unwrap(), 1).into_iter().filter_map(
        |it| match it {
            Naming::Named(frames) if frames.len() == 2 => Some(frames[0].function.start_line),
            _ => None,
        },
    );
    assert_eq!(lines.collect::<Vec<_>>(), [2, 3]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn local_labels_do_not_split_a_function() {
    let source = r#"
        .globl main, with_cfi, without_cfi
        main: call helper; call with_cfi; call without_cfi
        main.rows: nop
        "..@7.tail": ret
        .p2align 4
        helper: nop; ret
        .p2align 4
        with_cfi: .cfi_startproc; nop
        again: dec %rdi; jnz again; ret; .cfi_endproc
        .p2align 4
        without_cfi: push %rbx
        once_more: dec %rdi; jnz once_more; pop %rbx; ret
        .section .note.GNU-stack,"",@progbits"#;
    let names =
        names_at(built(source, "gcc -nostartfiles -e main -x assembler app.c -o app").path().join("app"));
    assert_eq!(Vec::from_iter(&names), ["helper", "main", "with_cfi", "without_cfi"]);
}

#[test]
fn a_binary_without_section_headers_names_its_exports_and_stubs() {
    let folder = built(SOURCE, "gcc -O2 -c app.c
        gcc -rdynamic app.o -o gnu; gcc -rdynamic -Wl,--hash-style=sysv -fuse-ld=lld app.o -o sysv; gcc app.o -o none
        for app in gnu sysv none; do head -c 8 /dev/zero | dd of=$app bs=1 seek=40 conv=notrunc status=none; done");
    for (app, has_exports) in [("gnu", true), ("sysv", true), ("none", false)] {
        let names = names_at(folder.path().join(app));
        assert!(names.contains("puts@plt") && names.contains("?"), "{app}: {names:?}");
        assert_eq!(["main", "outer"].map(|name| names.contains(name)), [has_exports; 2], "{app}");
    }
}
