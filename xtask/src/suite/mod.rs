//! Runs the tests, here and in guests.

mod build;
mod selection;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Result, anyhow, ensure};

pub use self::build::Build;
use self::build::{on_workspace, workloads};
use self::selection::Selection;
use crate::arch::Arch;
use crate::command::{Run, as_root, fetch_runtime, is_root};
use crate::guest::{self, Job, Series};
use crate::phases::Phases;
use crate::{folders, package};

pub const GUEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub fn all(is_full: bool) -> Result<()> {
    let mut phases = Phases::default();
    let on_host = Selection::on_host(is_full, &[]);
    if !phases.run("build", || build_for_host(&on_host, on_workspace("test").arg("--no-run"))) {
        return phases.finish();
    }
    let arm64 = Build { arch: Arch::Arm64, profile: if is_full { "release" } else { "quick" } };
    // The tests run one at a time, which leaves about one core for this build.
    let cross_build = thread::spawn(move || {
        use_only_idle_time()?;
        arm64.tests(&["e2e"]).map(drop)
    });
    phases.run("unit tests", || on_workspace("test").arg("--no-fail-fast").run());
    phases.run("this kernel", || run_on_host(&on_host));

    let in_guest = |phases: &mut Phases, series: Series, build| {
        let selection =
            if is_full { Selection::in_guest(series, &[]) } else { Selection::short_in_guest(series) };
        phases.run(&format!("guest {}", series.name()), || {
            run_in_guest(series, build, &selection, GUEST_TIMEOUT)
        });
    };
    for series in Series::X86_64 {
        in_guest(&mut phases, series, Build::NATIVE);
    }
    if is_full {
        in_guest(&mut phases, Series::Systemd, Build::NATIVE);
    }
    if phases.run("the rest of the arm64 build", || join(cross_build)) {
        in_guest(&mut phases, Series::Arm6_12, arm64);
        if is_full {
            in_guest(&mut phases, Series::Arm6_1, arm64);
        }
    }
    phases.finish()
}

pub fn on_host(filters: &[String]) -> Result<()> {
    let selection = Selection::on_host(true, filters);
    build_for_host(&selection, on_workspace("build").arg("--examples"))?;
    run_on_host(&selection)
}

pub fn in_guests(kernels: &[Series], filters: &[String], timeout: Duration) -> Result<()> {
    if kernels.contains(&Series::Systemd) {
        package::build(Arch::X86_64, "release", &[])?;
    }
    let mut phases = Phases::default();
    for &series in kernels {
        let (build, selection) = (Build::release(series.arch()), Selection::in_guest(series, filters));
        phases.run(&format!("guest {}", series.name()), || run_in_guest(series, build, &selection, timeout));
    }
    phases.finish()
}

pub fn cross_build() -> Result<()> {
    let build = Build::release(Arch::Arm64);
    build.tests(&Selection::in_guest(Series::Arm6_12, &[]).targets())?;
    println!("{}", build.profiler_path().display());
    Ok(())
}

/// `debug_build` must include the examples, which `timeline` runs.
fn build_for_host(selection: &Selection, debug_build: &mut Command) -> Result<()> {
    // Each build has stretches in which it can use only one core, so the two run side by side.
    let release = thread::spawn(|| Build::NATIVE.profiler());
    let debug = debug_build.run();
    join(release).and(debug)?;
    Build::NATIVE.tests(&selection.targets())?;
    package::build(Arch::X86_64, "release", &[])
}

fn run_on_host(selection: &Selection) -> Result<()> {
    let script = selection.script(&Build::NATIVE.tests(&selection.targets())?);
    let mut command = as_root("env");
    // The profiler hands files and commands back to the user that these name.
    for name in ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER"] {
        command.args(["-u", name]);
    }
    // Root uses and fills the caller's cache, which the caller gets back.
    let go_cache = folders::cache()?.join("go-build");
    fs::create_dir_all(&go_cache)?;
    let caches = [("XDG_CACHE_HOME", folders::user_cache()?.into()), ("GOCACHE", go_cache.into())];
    for (name, value) in Build::NATIVE.variables().into_iter().chain(caches) {
        command.arg([name.into(), value].join("=".as_ref()));
    }
    let status = command.args(["bash", "-c", &script]).current_dir(tests_folder()).start()?.wait()?;
    if !is_root() {
        let owner = fs::metadata(folders::target())?;
        let owner = format!("{}:{}", owner.uid(), owner.gid());
        as_root("chown").args(["-R", &owner]).args([workloads(), folders::cache()?]).run()?;
    }
    ensure!(status.success(), "tests failed on this machine's kernel");
    Ok(())
}

fn run_in_guest(series: Series, build: Build, selection: &Selection, timeout: Duration) -> Result<()> {
    let mut variables = build.variables();
    if series == Series::Systemd {
        variables.push(("XDG_CACHE_HOME", folders::user_cache()?.into()));
        variables.push((
            "PROFILER_TEST_KUBELET",
            fetch_runtime("kubernetes-node", "1.34")?.join("bin/kubelet").into(),
        ));
    }
    let script = selection.script(&build.tests(&selection.targets())?);
    let job = Job { script, folder: tests_folder(), variables, timeout };
    ensure!(guest::run(series, &job)? == 0, "tests failed on Linux {}", series.name());
    Ok(())
}

fn tests_folder() -> PathBuf {
    folders::root().join("tests")
}

fn join(build: JoinHandle<Result<()>>) -> Result<()> {
    build.join().map_err(|_| anyhow!("a build's thread panicked"))?
}

/// This holds for the calling thread, and for the programs that it starts.
fn use_only_idle_time() -> Result<()> {
    // SAFETY: the call only reads the parameter.
    let result =
        unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 }) };
    ensure!(result == 0, "cannot lower a build's priority: {}", io::Error::last_os_error());
    Ok(())
}
