//! What `Shop.cs` must look like under every .NET.

use crate::{Outcome, Stacks, Workspace, fetch, wait_until};

/// The SDK that `scripts/setup` fetches has the last one.
pub const VERSIONS: [u32; 3] = [8, 9, 10];
pub const NEWEST: u32 = VERSIONS[2];
pub const UNSUPPORTED: u32 = 7;

const MAIN: &str = "__libc_start_main* .. coreclr_execute_assembly ~.Main";

/// The folder with the program `dotnet`.
pub fn root(version: u32) -> String {
    format!("{}/lib/dotnet", fetch(if version == NEWEST { "dotnet-sdk" } else { "dotnet" }, version))
}

/// The start of a command that compiles for a version.
pub fn compiler(version: u32) -> String {
    format!("$SRC/csc {} {}", root(NEWEST), root(version))
}

/// The workload, built for one version.
pub struct Shop {
    pub workspace: Workspace,
    /// What runs it.
    pub command: String,
}

/// `~` stands for the workload's class.
fn in_shop(pattern: &str) -> String {
    pattern.replace('~', "Acme.Shop")
}

/// Every sample in the function has the pattern.
#[track_caller]
fn expect_always(stacks: &Stacks, function: &str, pattern: &str) {
    stacks.matching(&in_shop(function)).expect_share(&in_shop(pattern), 1.0);
}

impl Shop {
    /// One plugin has its PDB inside.
    pub fn new(version: u32) -> Self {
        let (csc, root) = (compiler(version), root(version));
        let workspace = Workspace::built(&format!(
            "{csc} Shop.dll $SRC/Shop.cs
            $CC -shared -fPIC $SRC/callback.c -o libcallback.so
            mkdir Red Tan pdbs; sed s/RunRed/RunTan/ $SRC/Plugin.cs >Tan/Plugin.cs
            {csc} Red/Plugin.dll -target:library -reference:Shop.dll -debug:embedded $SRC/Plugin.cs
            {csc} Tan/Plugin.dll -target:library -reference:Shop.dll Tan/Plugin.cs
            {csc} OffsetPdb.dll $SRC/OffsetPdb.cs; {root}/dotnet OffsetPdb.dll pdbs/System.Private.CoreLib.pdb"
        ));
        Self { workspace, command: format!("{root}/dotnet Shop.dll") }
    }

    pub fn record_with(&self, flags: &str, parts: &str) -> Outcome {
        self.record_while(flags, parts, || {})
    }

    /// The runtime is running before the profiler starts, and until that has ended.
    fn record_while(&self, flags: &str, parts: &str, meanwhile: impl FnOnce()) -> Outcome {
        let Self { workspace, command } = self;
        // A runtime that is killed leaves its diagnostic sockets behind.
        let mut workload =
            workspace.start_workload(&format!("rm -f done; TMPDIR=$PWD exec {command} 0.15 {parts}"));
        let profiler =
            workspace.start_profiler(&format!("exec $RECORD {flags} -o out.pb.gz --pid {}", workload.pid()));
        workload.release();
        meanwhile();
        wait_until("the workload is done", || workspace.path("done").exists());
        profiler.interrupt(workspace)
    }

    pub fn record(&self, parts: &str) -> Outcome {
        self.record_with("", parts).expect_no_loss()
    }

    /// `name file:line` is among the places in the pprof file.
    #[track_caller]
    fn expect_place(&self, name: &str, file: &str, line: usize) {
        let places = self.workspace.succeed("go tool pprof -raw out.pb.gz").stdout;
        let is_it = |place: &str| place.contains(name) && place.contains(&format!("/{file}:{line}:"));
        assert!(places.contains("[dotnet]") && places.lines().any(is_it), "{name} {file}:{line}\n{places}");
    }

    #[track_caller]
    pub fn expect_line(&self, name: &str, file: &str, text: &str) {
        let source = self.workspace.succeed(&format!("cat $SRC/{file}")).stdout;
        self.expect_place(name, file, 1 + source.lines().position(|line| line.contains(text)).unwrap());
    }

    pub fn check_frames(&self) {
        let outcome = self.record("methods generics async deep calls exceptions handlers natives proxy");
        let stacks = &outcome.stacks;
        // Once a lambda is optimised, it ends with a tail call.
        let repeated = |part: &str, rest: &str| format!("{MAIN} ~.{part} ~.Repeat .. {rest}");
        for method in ["~.Pay(int)", "~.Pay(string[])", "Acme.Native.Allocate"] {
            expect_always(stacks, &format!("{method} ~.Burn"), &repeated("Methods", method));
        }
        let generic = "Acme.Cart<TItem>.Line.Price<TMoney> ~.Burn";
        expect_always(stacks, generic, &repeated("Generics", generic));
        let pool =
            "start_thread .. System.Threading.ThreadPoolWorkQueue.Dispatch .. ~.Checkout* ~.Repeat ~.Burn";
        expect_always(stacks, "start_thread .. ~.Burn", pool);
        stacks.expect_none("*<Checkout>*");
        expect_always(
            stacks,
            "~.Descend ~.Repeat ~.Burn",
            &format!("~.Deep{} ~.Repeat", " ~.Descend".repeat(1101)),
        );
        stacks.matching(&in_shop("~.Descend ~.Repeat")).expect_share(&in_shop(MAIN), 0.9);
        expect_always(stacks, "Acme.*.Area", &repeated("Calls", "~.Dispatch Acme.*.Area"));
        stacks.without(&in_shop("Acme.Strip.Area ~.Twice")).expect_none(&in_shop("~.Twice"));
        expect_always(stacks, "~.Refund ~.Burn", &format!("{MAIN} ~.Exceptions ~.Repeat ~.Refund"));
        for handler in ["System.Collections.Generic.List<T>..ctor*", "System.Linq.Enumerable.Count<TSource>"]
        {
            stacks.expect_some(&in_shop(&format!("{MAIN} ~.Handlers .. {handler} Acme.Failing.Dispose")));
        }
        stacks.expect_some(&in_shop(&format!("{MAIN} ~.Proxy ~.Repeat Acme.Proxy.Forward ~.Burn")));
        let call_back = "Acme.Native.CallBack .. call_back Acme.Native.CalledBack";
        expect_always(
            stacks,
            "Acme.Native.CalledBack ~.Burn",
            &format!("{MAIN} ~.Natives ~.Repeat {call_back}"),
        );
        stacks.expect_some(&in_shop(&format!(
            "{MAIN} .. Acme.Native.ReadZeros .. read_zeros .. ksys_read_[k]"
        )));
        self.expect_line("Acme.Shop.Pay", "Shop.cs", "The tests look for this line");
        self.expect_line("Acme.Shop.Pay", "Shop.cs", "This line is optimised");
        self.expect_line("Acme.Shop.Checkout", "Shop.cs", "This line follows an await");
        assert_eq!(outcome.stat("unnamed_runtime_frame"), 0, "{}", stacks.matching("[dotnet]"));
    }

    /// Methods of one shape take turns at the same addresses.
    pub fn check_churn(&self) {
        // Such code has no names in a copy of the stack, so it runs until the kernel unwinds it.
        self.workspace.succeed("touch again");
        let outcome =
            self.record_while("--store store --interval 300ms", "dynamic dynamic unload unload", || {
                self.workspace.wait_for_window("Emitted*");
                self.workspace.wait_for_window("Acme.Plugin.Run*");
                self.workspace.succeed("rm again");
            });
        let outcome = outcome.expect_no_loss();
        for (own, other) in [("Red", "Tan"), ("Tan", "Red")] {
            outcome.stacks.expect_some(&in_shop(&format!("~.As{own} Emitted{own} ~.Burn")));
            outcome.stacks.expect_some(&in_shop(&format!("~.As{own} Acme.Plugin.Run{own} ~.Burn")));
            outcome.stacks.expect_none(&in_shop(&format!("~.As{own} .. *{other}*")));
        }
        self.expect_line("Acme.Plugin.RunRed", "Plugin.cs", "Shop.Burn");
        assert_eq!(outcome.stat("unnamed_runtime_frame"), outcome.stacks.count("[dotnet]"));
    }

    /// Only the container has the PDB of the runtime's own library.
    pub fn check_ready_to_run_in_a_container(mut self, version: u32) {
        let library = format!("$(echo {}/shared/Microsoft.NETCore.App/*)", root(version));
        let script = format!(
            "mount -t overlay -o lowerdir=pdbs:{library} overlay {library}; exec {} \"$@\"",
            self.command
        );
        self.command = format!("unshare --mount --pid --kill-child --mount-proc sh -ec '{script}' sh");
        let stacks = self.record("framework").stacks;
        let method = "System.Collections.Generic.List<T>.ForEach";
        expect_always(
            &stacks,
            "~.Burn",
            &format!("{MAIN} ~.Framework {method} ~.<>c.<Framework>b__* ~.Repeat"),
        );
        self.expect_place(
            method,
            "offsets/List.cs",
            1000 + self.workspace.read("offset").parse::<usize>().unwrap(),
        );
    }
}
