//! DWARF that is spread over several files.

use super::*;

const INLINED: &str = "outer>inner";
/// A unit that comes before the program's own, so that nothing in that one is at offset 0.
const FIRST: &str =
    r#"sed '/main/d; s/outer/first/; s/inner/early/; s/return early/puts(""); &/' app.c > first.c"#;

fn has_inlined(root: &Path, path: &str, folders: &[&Path]) -> bool {
    let finder = DebugFinder::new(folders.iter().map(|&folder| folder.into()).collect(), None);
    let names = names_below(root, path.as_ref(), &finder);
    assert!(names.contains("main"), "{path}: {names:?}");
    names.contains(INLINED)
}

#[test]
fn split_dwarf_is_read_from_objects_and_packages() {
    let script = format!(
        "{FIRST}
        build() {{ mkdir $1; (cd $1; $2 -O2 -g -gsplit-dwarf -c ../first.c ../app.c; gcc first.o app.o -o app; rm *.o); }}
        for compiler in gcc clang; do for version in 4 5; do
            name=$compiler$version; build $name \"$compiler -gdwarf-$version\"
            cp $name/app $name-packed; llvm-dwp-22 $name/*.dwo -o $name-packed.dwp
        done; done
        cp gcc4/app gnu-packed; dwp gcc4/*.dwo -o gnu-packed.dwp
        build zipped 'gcc -gz'; build types 'g++ -fdebug-types-section -include cstdlib'
        mkdir moved; mv gcc4 gcc5 clang4 clang5 moved"
    );
    let folder = built(SOURCE, &script);
    let packed = ["gcc4-packed", "gcc5-packed", "clang4-packed", "clang5-packed", "gnu-packed"];
    let loose = [
        "moved/gcc4/app",
        "moved/gcc5/app",
        "moved/clang4/app",
        "moved/clang5/app",
        "zipped/app",
        "types/app",
    ];
    for app in [&packed[..], &loose].concat() {
        let names = names_at(folder.path().join(app));
        assert!(names.contains(INLINED) && names.contains("first>early"), "{app}: {names:?}");
    }
}

#[test]
fn a_split_unit_has_the_same_lines_as_a_whole_one() {
    let folder = built(SOURCE, "gcc -O2 -g app.c -o whole; gcc -O2 -g -gsplit-dwarf app.c -o split");
    let [whole, split] =
        ["whole", "split"].map(|app| namings_in(&std::fs::read(folder.path().join(app)).unwrap(), 1));
    assert_eq!(whole, split);
    assert!(split.into_iter().any(|naming| text(naming) == INLINED));
}

#[test]
fn a_split_object_must_be_of_that_build_and_inside_the_processs_root() {
    let folder = built(
        SOURCE,
        "gcc -O2 -g -gsplit-dwarf -c app.c; mkdir -p bare linked stale built/$PWD users
        for root in bare linked stale built; do gcc app.o -o $root/app; done
        ln -s $PWD/app.dwo linked/; cp app.dwo built/$PWD; cp app.dwo users
        sed 's/inner/other/' app.c > stale/app.c; cd stale; gcc -O2 -g -gsplit-dwarf -c app.c",
    );
    let root = |name| folder.path().join(name);
    let found = ["bare", "linked", "built"].map(|name| has_inlined(&root(name), "/app", &[]));
    assert_eq!(found, [false, false, true]);
    assert!(has_inlined(&root("bare"), "/app", &[&root("users")]));
    let stale = names_below(&root("stale"), "/app".as_ref(), &DebugFinder::new(Vec::new(), None));
    assert!(stale.contains("outer") && !stale.iter().any(|name| name.contains('>')), "{stale:?}");
}

#[test]
fn a_supplement_is_found_inside_the_processs_root_or_in_the_users_folders() {
    for flags in ["", "--dwarf-5"] {
        // Debian's debug files are found by build id, and name their supplement by its whole path.
        let script = format!(
            "gcc -O2 -g app.c -o app; cp app other; cp app host; cp app host2
            dwz {flags} -m shared -M /usr/lib/debug/.dwz/app.debug app other; dwz {flags} -m $PWD/on-host host host2
            id=$(readelf -n app 2>&1 | sed -n 's/.*Build ID: //p' | head -1 | sed 's,..,&/,'); top=whole/usr/lib/debug
            mkdir -p $top/.dwz $top/.build-id/${{id%/*}} bare; mv shared $top/.dwz/app.debug; mv host bare
            objcopy --only-keep-debug app $top/.build-id/$id.debug; strip app; cp app whole; cp app bare"
        );
        let folder = built(SOURCE, &script);
        let path = |name| folder.path().join(name);
        assert!(has_inlined(&path("whole"), "/app", &[]), "{flags}");
        assert!(has_inlined(&path("bare"), "/app", &[&path("whole/usr/lib/debug")]), "{flags}");
        assert!(has_inlined("/".as_ref(), path("bare/host").to_str().unwrap(), &[]), "{flags}");
        assert!(!has_inlined(&path("bare"), "/host", &[]), "{flags}");
    }
}

static PACKED: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let folder =
        built(SOURCE, "gcc -O2 -g -gsplit-dwarf -c app.c; gcc app.o -o app; llvm-dwp-22 app.dwo -o app.dwp");
    ["app", "app.dwp"].map(|name| std::fs::read(folder.path().join(name)).unwrap())
});

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_damaged_package_costs_only_inlined_frames(damage in damage()) {
        let ([app, package], folder) = (&*PACKED, tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("app"), app).unwrap();
        std::fs::write(folder.path().join("app.dwp"), damage.apply(package, 0..package.len())).unwrap();
        expect_calm(|| assert!(names_at(folder.path().join("app")).contains("main")));
    }
}
