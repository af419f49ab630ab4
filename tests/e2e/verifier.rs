//! The verifier gives up at a million steps. Programs that stay far below that also load on the next kernel.

use profiler_tests::Workspace;

const BUDGET: u64 = 50_000;

/// A program is a global function outside `.text`, which holds the functions that programs call.
fn programs_of_the_objects(workspace: &Workspace) -> Vec<String> {
    let objects = format!("$SRC/../../profiler-user/capture/bpf/*-{}.o", std::env::consts::ARCH);
    let symbols = workspace.succeed(&format!("objdump --syms {objects}")).stdout;
    let program = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "g", "F", section, .., name] if section != ".text" => Some(name.to_owned()),
        _ => None,
    };
    symbols.lines().filter_map(program).collect()
}

#[test]
fn every_program_keeps_to_its_budget_of_steps() {
    let workspace = Workspace::empty();
    let programs = programs_of_the_objects(&workspace);
    assert!(!programs.is_empty());
    let log = workspace.succeed("$PROFILER doctor -v").stderr;
    for name in programs {
        let Some((_, rest)) = log.split_once(&format!("loaded {name}, after ")) else {
            panic!("{name} was not loaded:\n{log}")
        };
        let steps: u64 = rest.split(' ').next().unwrap().parse().unwrap();
        assert!((1..=BUDGET).contains(&steps), "{name} took {steps} steps:\n{log}");
    }
}
