//! What `facets.rb` must look like under every Ruby.

use crate::{COPY_ON_WRITE, Outcome, Workspace, part_seconds};

const EVERY_PART: &str = "classes rescues evals callbacks threads fibers forks deep";

/// One way to run Ruby, and a workspace that has the extension for it.
pub struct Ruby {
    pub workspace: Workspace,
    command: String,
}

impl Ruby {
    pub fn new(command: &str) -> Self {
        let workspace = Workspace::built("$CC -shared -fPIC $SRC/facets.c -o facets.so");
        Self { workspace, command: format!("{command} --disable-gems $SRC/facets.rb") }
    }

    /// The parts of `facets.rb` start once the kernel reads Ruby's frames.
    pub fn record(&self, flags: &str, parts: &str) -> Outcome {
        let seconds = part_seconds();
        let script = format!("exec $RECORD -v {flags} -- {} {seconds} spin gate {parts}", self.command);
        let mut profiler = self.workspace.start_profiler(&script);
        profiler.wait_for_line("debug: samples now reach on_ruby");
        profiler.release();
        profiler.wait(&self.workspace).expect_status(0).expect_no_loss()
    }

    pub fn check(&self) {
        eprintln!("{}", self.command);
        let outcome = self.record("-o out.pb.gz", EVERY_PART);
        let stacks = &outcome.stacks;
        for pattern in [
            "Object#classes Shop::Cart.build Shop::Taxed#total Shop::Cart#total Array#each .. block·in·Shop::Cart#total \
             Array#each .. block·(2·levels)·in·Shop::Cart#total Shop::Café.计算 Object#burn Object#spin",
            "Object#classes Shop::Item#price Object#burn",
            "Object#classes nameless Object#burn",
            "Object#rescues rescue·in·Object#rescues Object#burn",
            "Object#evals Kernel#eval .. Object#evals Array#each .. block·in·Object#evals Object#burn",
            "Object#callbacks Native.call native_call block·in·Object#callbacks Native.call native_call \
             block·(2·levels)·in·Object#callbacks Object#burn",
            "Object#callbacks Object#repeat block·in·Object#callbacks Native.read native_read *read .. ksys_read_[k]",
            "Object#threads Object#beside_thread Object#burn",
            "Object#forks Kernel#fork .. block·in·Object#forks Object#worker Object#burn",
            &format!("Object#deep{} Object#burn", " Object#descend".repeat(1501)),
        ] {
            stacks.expect_some(&format!("_start .. <main> Array#each .. block·in·<main> {pattern}"));
        }
        stacks.without("[truncated]").expect_some("block·in·Object#threads Object#in_thread Object#burn");
        stacks.matching("block·in·Object#threads").expect_none("<main>");
        for pattern in ["block·in·Object#fibers Object#in_fiber", "Enumerator#each Shelf#each"] {
            stacks.expect_some(&format!("{pattern} Object#burn"));
            stacks.matching(pattern).expect_none("<main>");
        }
        let named = stacks.matching("Object#spin");
        named.expect_none("[jit]");
        named.expect_none("*vm_exec*");
        // While YJIT compiles, the code that has called it is not executable, and a native stack ends there.
        let allowed = if self.command.contains("--yjit") { named.total() / 10 } else { 0 };
        assert!(named.count("[truncated]") <= allowed, "{named}");
        // A forked child frees its heap in `ruby_stop`, while it still has frames.
        stacks.without("ruby_stop").without(COPY_ON_WRITE).expect_none("[ruby]");
        assert!(
            outcome.stat("interpreted") > 4 * outcome.stat("interpreter_native_only"),
            "{}",
            outcome.stats
        );
        for (name, source_line) in [
            ("Shop::Cart#total", "The tests look for"),
            ("Object#spin", "The hot line"),
            ("<main>", "Runs every part"),
        ] {
            self.workspace.expect_place("[ruby]", name, "facets.rb", source_line);
        }
    }

    /// Classes and methods are defined, run, freed and moved, over and over.
    pub fn check_churn(&self) {
        let stacks = self.record("", "churn").stacks;
        for (own, class, other) in [("red", "Red", ["Tan#*", "*#tan"]), ("tan", "Tan", ["Red#*", "*#red"])] {
            let under = stacks.matching(&format!("Object#as_{own} Object#run_new"));
            under.expect_some(&format!("{class}#run Object#burn"));
            under.expect_some(&format!("Any#{own} Object#burn"));
            other.into_iter().for_each(|name| under.expect_none(name));
        }
    }

    pub fn check_sleepers(&self) {
        let workload = self.workspace.start_workload(&format!("exec {} 0 asleep", self.command));
        let record = format!("$PROFILER --wall --duration 0.5 --pid {} -o out.folded", workload.pid());
        let stacks = self.workspace.succeed(&record).stacks;
        stacks.expect_some("_start .. Object#asleep BasicObject#instance_eval .. block·in·Object#asleep Object#gate IO#sysread");
        let whole = stacks.without("[truncated]");
        whole.expect_some("Native.call native_call block·(2·levels)·in·Object#asleep Kernel#sleep");
        whole.matching("Native.call").expect_none("<main>");
    }
}
