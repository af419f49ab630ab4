//! Whole binaries, sound and damaged, through parsing, unwind tables and naming.

mod linked;
mod toolchains;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use profiler_common::address::{ElfAddress, FileOffset};
use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::binary::{Binary, DebugFinder, Handle, Layout, MappedFile};
use crate::unwind::Tables;

const SOURCE: &str = r#"
#include <stdio.h>
static inline __attribute__((always_inline)) int inner(int x) { return puts(x ? "a" : "b"); }
__attribute__((noinline)) int outer(int x) { return inner(x) + 1; }
int main(int count, char **words) { return outer(count); }
"#;

/// Between them: plain and packed DWARF, both frame sections, MiniDebugInfo, names in another unit, and a second
/// unit that `.debug_aranges` does not list.
const BUILDS: [&str; 5] = [
    "gcc -O2 -g app.c -o app",
    "gcc -O2 -g -gz -fno-asynchronous-unwind-tables app.c -o app",
    "gcc -O2 app.c -o mini; xz -k mini; strip mini -o app; objcopy --add-section .gnu_debugdata=mini.xz app",
    "gcc -O2 -g -flto -rdynamic app.c -o app",
    "echo 'int first;' > first.c; gcc -O2 -g first.c app.c -o app; objcopy -R .debug_aranges app",
];

static BINARIES: LazyLock<[Vec<u8>; 5]> =
    LazyLock::new(|| BUILDS.map(|script| std::fs::read(built(SOURCE, script).path().join("app")).unwrap()));

/// The names of every `step`th address of the code.
fn namings_in(bytes: &[u8], step: usize) -> Vec<Naming> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(Ok(binary)) = MappedFile::new(file).map(|file| Binary::new("/app".into(), file, None)) else {
        return Vec::new();
    };
    namings_of(binary, &DebugFinder::new(Vec::new(), None), step, 500)
}

/// Of at most so many addresses in each segment.
fn namings_of(binary: Binary, finder: &DebugFinder, step: usize, most: usize) -> Vec<Naming> {
    let code: Vec<_> = binary.layout.code().copied().collect();
    let tables = Arc::new(Tables::new(binary));
    tables.page(FileOffset(0));
    let addresses: Vec<_> = code
        .iter()
        .flat_map(|segment| (segment.address.0..segment.addresses().end.0).step_by(step).take(most))
        .map(ElfAddress)
        .collect();
    NativeSymbols::load(tables, finder, &mut |_| true).name_all(&addresses, &mut |_| true)
}

/// The same, each as its frames from the outermost in.
fn names_in(bytes: &[u8], step: usize) -> Vec<String> {
    namings_in(bytes, step).into_iter().map(text).collect()
}

fn text(naming: Naming) -> String {
    match naming {
        Naming::Named(frames) => {
            frames.into_iter().rev().map(|it| it.function.name).collect::<Vec<_>>().join(">")
        }
        Naming::Unnamed(_) => "?".into(),
    }
}

/// All the names in a program, for a process that has this root.
fn names_below(root: &Path, path: &Path, finder: &DebugFinder) -> BTreeSet<String> {
    let file = MappedFile::new(File::open(root.join(path.strip_prefix("/").unwrap())).unwrap()).unwrap();
    let binary = Binary::new(path.to_str().unwrap().into(), file, Handle::at(root).ok()).unwrap();
    namings_of(binary, finder, 1, 8192).into_iter().map(text).collect()
}

fn names_at(path: impl AsRef<Path>) -> BTreeSet<String> {
    names_below("/".as_ref(), path.as_ref(), &DebugFinder::new(Vec::new(), None))
}

/// Runs a script in a fresh folder that has the source as `app.c`.
fn built(source: &str, script: &str) -> tempfile::TempDir {
    profiler_testing::built(&format!("cat > app.c <<'END'\n{source}\nEND\n{script}"))
}

#[test]
fn sound_binaries_name_functions_inlined_code_and_stubs() {
    for (bytes, inlined) in
        BINARIES.iter().zip(["outer>inner", "outer>inner", "outer", "outer>inner", "outer>inner"])
    {
        let names = names_in(bytes, 1);
        for name in ["main", "_start", "puts@plt", inlined] {
            assert!(names.iter().any(|found| found == name), "{name} is not in {names:?}");
        }
        // `_init` has no size, and the stubs follow it.
        let after_init = names.iter().skip_while(|name| *name == "_init");
        assert!(after_init.clone().count() < names.len() && after_init.clone().all(|name| name != "_init"));
    }
}

/// With IBT, the stubs move to `.plt.sec`, and `.plt` keeps only what binds them.
#[test]
fn the_code_of_lazy_binding_has_its_sections_name() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,lazy,-z,ibtplt", "-Wl,-z,lazy -fuse-ld=lld"] {
        let app = built(SOURCE, &format!("gcc -O2 {flags} app.c -o app"));
        let file = MappedFile::new(File::open(app.path().join("app")).unwrap()).unwrap();
        let binary = Binary::new("/app".into(), file, None).unwrap();
        let plt = binary.layout.section(".plt").unwrap().extent.addresses();
        let addresses: Vec<_> = (plt.start.0..plt.end.0).map(ElfAddress).collect();
        let finder = DebugFinder::new(Vec::new(), None);
        let symbols = NativeSymbols::load(Arc::new(Tables::new(binary)), &finder, &mut |_| true);
        let names: Vec<_> = symbols.name_all(&addresses, &mut |_| true).into_iter().map(text).collect();
        assert_eq!(names[..16], [".plt"; 16], "{flags}");
        assert!(names.iter().all(|name| name == ".plt" || name.ends_with("@plt")), "{flags}: {names:?}");
        assert!(names_at(app.path().join("app")).contains("puts@plt"), "{flags}");
    }
}

#[test]
fn functions_and_inlined_calls_know_where_they_start() {
    for build in [0, 3] {
        let inlined = namings_in(&BINARIES[build], 1).into_iter().find_map(|naming| match naming {
            Naming::Named(frames) if frames.len() == 2 => Some(frames),
            _ => None,
        });
        assert_eq!(inlined.unwrap().iter().map(|it| it.function.start_line).collect::<Vec<_>>(), [3, 4]);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_binary_is_refused_or_read_in_part(build in 0..BUILDS.len(), part: Index, damage in damage()) {
        let whole = &BINARIES[build];
        let sections = Layout::parse(whole).unwrap().sections;
        let section_table = u64::from_le_bytes(*whole[0x28..].first_chunk().unwrap())..whole.len() as u64;
        let mut parts: Vec<_> = sections.iter().map(|section| section.extent.offset.0..section.extent.offsets().end.0).filter(|it| !it.is_empty()).collect();
        // The headers decide the most, so they are damaged more often.
        parts.extend([0..64, 64..800, section_table].iter().cycle().take(12).cloned());
        let part = part.get(&parts);
        let damaged = damage.apply(whole, part.start as usize..part.end as usize);
        expect_calm(|| drop(names_in(&damaged, 11)));
    }
}
