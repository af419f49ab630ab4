//! What `camel.pl` must look like under every Perl.

use crate::{COPY_ON_WRITE, Outcome, Workspace, fetch, part_seconds};

const EVERY_PART: &str = "methods names evals callbacks sorting magic signals forks deep churn";

/// One build of Perl, and a workspace that has the XS module for it.
pub struct Perl {
    pub workspace: Workspace,
    pub command: String,
    is_threaded: bool,
}

impl Perl {
    pub fn of_this_machine() -> Self {
        Self::new(
            "/usr/bin/perl".into(),
            "$(/usr/bin/perl -MConfig -e 'print $Config{archlibexp}')/CORE",
            true,
        )
    }

    pub fn fetched(version: &str) -> Self {
        let folder = fetch("perl", version);
        Self::new(format!("{folder}/bin/perl"), &format!("$(find {folder} -type d -name CORE)"), true)
    }

    pub fn unthreaded() -> Self {
        let folder = Workspace::empty().succeed("$SRC/../../scripts/build-perl").stdout;
        Self::new(format!("{0}/perl -I{0}/lib", folder.trim()), folder.trim(), false)
    }

    fn new(command: String, headers: &str, is_threaded: bool) -> Self {
        let build = format!("$CC -isystem {headers} -D_GNU_SOURCE -shared -fPIC $SRC/camel.c -o camel.so");
        Self { workspace: Workspace::built(&build), command, is_threaded }
    }

    /// The parts of `camel.pl` start once the kernel reads Perl's frames. It computes first, to be sure of a sample.
    pub fn record(&self, flags: &str, parts: &str) -> Outcome {
        let (perl, seconds) = (&self.command, part_seconds());
        let script = format!("exec $RECORD -v {flags} -- {perl} $SRC/camel.pl {seconds} burn gate {parts}");
        let mut profiler = self.workspace.start_profiler(&script);
        profiler.wait_for_line("debug: samples now reach on_perl");
        profiler.release();
        profiler.wait(&self.workspace).expect_status(0).expect_no_loss()
    }

    pub fn check(&self) {
        eprintln!("{}", self.command);
        let threaded = if self.is_threaded { "threaded" } else { "" };
        let outcome = self.record("-o out.pb.gz", &format!("{EVERY_PART} {threaded}"));
        let stacks = &outcome.stacks;
        for pattern in [
            "main::methods Shop::pay Shop::__ANON__ lexical main::burn",
            "main::names Café::计算 main::burn",
            "main::evals (eval) main::burn",
            "main::evals require·Loaded.pm main::burn",
            "main::evals require·Loaded.pm .. Perl_newATTRSUB_x .. main::BEGIN require·Nested.pm .. main::BEGIN main::burn",
            "main::evals do·./Loaded.pm main::burn",
            "main::callbacks camel_call main::catching camel_call main::innermost main::burn",
            "main::callbacks camel_repeat main::repeated main::burn",
            "main::callbacks camel_read *read .. ksys_read_[k]",
            "main::sorting .. main::by_name main::burn",
            "main::sorting .. main::in_block camel_call main::innermost main::burn",
            "main::magic .. Perl_mg_get .. Shop::FETCH main::burn",
            "main::magic Shop::add main::burn",
            "main::magic .. Perl_sv_clear .. Shop::DESTROY main::burn",
            "main::magic Perl_regexec_flags .. main::in_regex camel_call main::innermost main::burn",
            "main::signals .. Perl_despatch_signals .. main::on_signal main::burn",
            "main::forks main::worker main::burn",
            &format!("main::deep{} main::burn", " main::descend".repeat(1501)),
        ] {
            stacks.expect_some(&format!("_start .. main (main) {pattern}"));
        }
        // Debian 13's Perl exports neither function, and its C library comes without a debug file.
        if !self.command.contains("/trixie/") {
            for pattern in [
                "main::evals require·Loaded.pm .. Perl_yyparse .. main::BEGIN require·Nested.pm .. main::BEGIN main::burn",
                "main::magic .. Perl_magic_getpack Shop::FETCH main::burn",
            ] {
                stacks.expect_some(&format!("_start .. main (main) {pattern}"));
            }
            if self.is_threaded {
                stacks.expect_some("start_thread .. main::in_thread main::burn");
            }
        }
        for (own, other) in [("red", "tan"), ("tan", "red")] {
            let caller = format!("main::churn main::as_{own} main::run_new (eval)");
            stacks.expect_some(&format!("{caller} P{own}::named P{own}::__ANON__"));
            stacks.expect_none(&format!("main::as_{own} .. P{other}::*"));
        }
        if self.is_threaded {
            // Without its debug file, the C library has no name for a thread's first frame.
            let in_thread = stacks.without("_start").without("[truncated]");
            in_thread.expect_some("main::in_thread main::burn");
            stacks.expect_some("_start .. (main) main::threaded main::beside_thread main::burn");
            for wrong in ["(main)", "main::beside_thread"] {
                in_thread.expect_none(wrong);
                stacks.matching("start_thread").expect_none(wrong);
            }
        }
        stacks.without(COPY_ON_WRITE).expect_none("[perl]");
        // The file in a suffix would mean that the same frame was also seen with another.
        stacks.expect_none("require·Loaded.pm·(*");
        stacks.expect_none("Perl_runops_standard .. main::burn");
        assert!(
            outcome.stat("interpreted") > 4 * outcome.stat("interpreter_native_only"),
            "{}",
            outcome.stats
        );
        self.workspace.expect_place("[perl]", "Shop::pay", "camel.pl", "The tests look for this line");
        self.workspace.expect_place("[perl]", "main::burn", "camel.pl", "$sum * 3");
        self.workspace.expect_place("[perl]", "(main)", "camel.pl", "for @ARGV");
    }
}
