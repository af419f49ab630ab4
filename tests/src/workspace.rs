//! A fresh folder with built workloads, in which shell commands run.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Background, HERTZ, Outcome, Stacks, is_in_guest, wait_until};

/// Warnings are errors, which makes the compiler the workloads' linter.
const FLAGS: &str = "-O2 -Wall -Werror";

pub struct Workspace(TempDir);

impl Workspace {
    pub fn empty() -> Self {
        // SAFETY: has no preconditions.
        assert_eq!(unsafe { libc::geteuid() }, 0, "these tests need root: run them with `cargo xtask host`");
        let folder = tempfile::Builder::new().prefix("profiler-test-").tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    /// With `chain.c` built as `app`.
    pub fn with_chain() -> Self {
        Self::built("$CC $SRC/chain.c -o app")
    }

    /// With the files that `script` makes from the workloads in `$SRC`. They are cached, because compiling
    /// in an emulated guest is slow.
    pub fn built(script: &str) -> Self {
        let workspace = Self::empty();
        let cached = variable("PROFILER_TEST_CACHE").join(format!("{:016x}", fingerprint(script)));
        if cached.exists() {
            workspace.succeed(&format!("cp -R '{}'/. .", cached.display()));
        } else {
            workspace.succeed(script);
            if !is_in_guest() {
                workspace.succeed(&format!(
                    "rm -rf '{0}.new'; cp -R . '{0}.new'; mv '{0}.new' '{0}'",
                    cached.display()
                ));
            }
        }
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// In the script, `$PROFILER` is the binary, and `$RECORD` adds the flags that [`Outcome`] reads from.
    pub fn command(&self, script: &str) -> Command {
        let profiler = variable("PROFILER_BIN");
        let mut command = Command::new("bash");
        command
            .args(["-euc", script])
            .current_dir(&self.0)
            .env("RECORD", format!("{} -F {HERTZ} -o out.folded --stats stats.json", profiler.display()))
            .env("PROFILER", profiler)
            // With `auto`, a fault of the BPF programs would only make the profiler take the other sampler.
            .env("PROFILER_SAMPLER", "bpf")
            .env("SRC", sources())
            .env("CC", format!("gcc {FLAGS}"))
            .env("CXX", format!("g++ {FLAGS}"))
            .env("MUSL_CC", format!("musl-gcc {FLAGS}"))
            .env_remove("DEBUGINFOD_URLS");
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")) {
            command.env_remove(name);
        }
        command
    }

    pub fn run(&self, script: &str) -> Outcome {
        let output = self.command(script).output().unwrap();
        Outcome::new(self.as_ref(), output.status, &output.stdout, &output.stderr)
    }

    pub fn succeed(&self, script: &str) -> Outcome {
        self.run(script).expect_status(0)
    }

    /// Profiles a command, and checks that every tick is accounted for.
    pub fn record(&self, command: &str) -> Outcome {
        self.succeed(&format!("exec $RECORD -- {command}")).expect_no_loss()
    }

    /// The samples of a profile or a store that have all of these labels, given as `KEY=VALUE` words.
    pub fn stacks_where(&self, input: &str, labels: &str) -> Stacks {
        let flags: String = labels.split_whitespace().map(|label| format!(" --where '{label}'")).collect();
        Stacks::parse(&self.succeed(&format!("$PROFILER merge '{input}' -o -{flags}")).stdout)
    }

    /// Expects `out.pb.gz` to have a runtime's function on the line of a workload that holds `source_line`.
    #[track_caller]
    pub fn expect_place(&self, mapping: &str, name: &str, workload: &str, source_line: &str) {
        let source = self.succeed(&format!("cat $SRC/{workload}")).stdout;
        let line = 1 + source.lines().position(|line| line.contains(source_line)).unwrap();
        let places = self.succeed("go tool pprof -raw out.pb.gz").stdout;
        let mut found = places.lines().filter(|place| place.contains(&format!(" {name} ")));
        assert!(places.contains(mapping), "{places}");
        assert!(found.any(|place| place.contains(&format!("/workloads/{workload}:{line}:"))), "{places}");
    }

    /// Starts a workload, and returns once it has printed its first line.
    pub fn start_workload(&self, script: &str) -> Background {
        Background::workload(self.command(script))
    }

    /// Returns once the profiler in the script is sampling.
    pub fn start_profiler(&self, script: &str) -> Background {
        Background::profiler(self.command(script))
    }

    /// Profiles a workload that is already running, from its gate to its end.
    pub fn attach(&self, script: &str) -> Outcome {
        let mut workload = self.start_workload(script);
        let profiler = self.start_profiler(&format!("exec $RECORD --pid {}", workload.pid()));
        workload.release();
        profiler.wait(self).expect_status(0).expect_no_loss()
    }

    /// Profiles a script that stops at `read -r` once for each pattern. It goes on when a stored window has that
    /// pattern, which shows that the profiler has unwound and named all that came before.
    pub fn record_in_steps(&self, script: &str, patterns: &[&str]) -> Outcome {
        let mut profiler =
            self.start_profiler(&format!("exec $RECORD --store store --interval 300ms -- {script}"));
        for pattern in patterns {
            self.wait_for_window(pattern);
            profiler.release();
        }
        profiler.wait(self).expect_status(0).expect_no_loss()
    }

    /// Records with `--wall` a workload that waits at its gate in the first stack, and then often in the second.
    #[track_caller]
    pub fn expect_waits(&self, script: &str, at_gate: &str, later: &str) {
        let mut workload = self.start_workload(script);
        let flags = format!("--wall --store store --interval 300ms --pid {}", workload.pid());
        let profiler = self.start_profiler(&format!("exec $RECORD {flags}"));
        self.wait_for_window(&format!("{at_gate} [sleeping]"));
        workload.release();
        // Only a stack that the kernel has taken has the scheduler's frames.
        self.wait_for_window(&format!("{later} __schedule_[k] [sleeping]"));
        profiler.interrupt(self).stacks.expect_none("__schedule_[k] bpf_*");
    }

    /// Returns once the folder `store` has enough samples of the pattern for [`Stacks::expect_some`].
    #[track_caller]
    pub fn wait_for_window(&self, pattern: &str) {
        let stored = || Stacks::parse(&self.run("$PROFILER merge store -o -").stdout);
        wait_until(&format!("the store has `{pattern}`"), || stored().has_some(pattern));
    }
}

impl AsRef<Path> for Workspace {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

/// The path of a file that `cargo xtask package` has built.
pub fn packaged(name: &str) -> String {
    let path = variable("PROFILER_BIN").with_file_name("../package").join(name);
    assert!(path.exists(), "{} is missing: run cargo xtask package", path.display());
    path.display().to_string()
}

fn variable(name: &str) -> PathBuf {
    env::var_os(name)
        .unwrap_or_else(|| panic!("{name} is not set: run these tests with `cargo xtask host`"))
        .into()
}

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads")
}

fn fingerprint(script: &str) -> u64 {
    let mut paths: Vec<_> = fs::read_dir(sources()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut hasher = DefaultHasher::new();
    (script, FLAGS, env::consts::ARCH, paths.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>())
        .hash(&mut hasher);
    hasher.finish()
}
