//! Development tasks. docs/development.md describes them.

mod arch;
mod bench;
mod bpf;
mod cfi;
mod command;
mod debug_kernel;
mod folders;
mod guest;
#[cfg(test)]
mod imports;
mod layouts;
mod lint;
mod package;
mod phases;
mod suite;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::arch::Arch;
use crate::guest::{Job, Series};
use crate::suite::Build;

/// Builds the BPF object (the default), and runs the tests and lints.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Cli {
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Rebuild the committed BPF object.
    Bpf {
        /// Write nothing; fail if the object is out of date with its source.
        #[arg(long)]
        check: bool,
    },
    /// Regenerate the tables of the interpreters' layouts from their headers.
    Layouts {
        /// Only this one, such as `python`.
        runtime: Option<String>,
    },
    /// Compare our unwind rules with gimli's at every row of every ELF file, and list the forms that we cannot run.
    Cfi {
        /// Files, or folders to search.
        #[arg(default_value = "/usr")]
        paths: Vec<PathBuf>,
    },
    /// Run the end-to-end tests on this machine's kernel, as root.
    Host {
        /// Run only the tests whose names contain one of these.
        filters: Vec<String>,
    },
    /// Run the end-to-end tests, or one command, in QEMU guests.
    Guest(GuestArgs),
    /// Run the guests' tests and a long churn on a kernel with lockdep and the lockup detectors.
    DebugKernel(debug_kernel::DebugKernelArgs),
    /// Run the tests: unit, then on this kernel, then in x86-64 and arm64 guests.
    Test {
        /// Run every test in every guest, and every version of Go and Python.
        #[arg(long)]
        full: bool,
    },
    /// Build the profiler and its tests for arm64.
    CrossBuild,
    /// Check formatting, lints, and that the BPF object is up to date.
    Lint,
    /// Measure the cost of profiling, beside perf or another build.
    Bench(bench::CostArgs),
    /// Check that one core keeps up with the ticks of a large machine.
    Feed(bench::FeedArgs),
    /// Measure what --wall costs. It needs PostgreSQL.
    BenchWall(bench::WaitsArgs),
    /// Check that memory and descriptors stay flat under churn.
    Soak(bench::SoakArgs),
    /// Build a static binary, a .deb and a container image, in target/package.
    Package {
        /// The processor to build for. The files for arm64 go to target/package/arm64.
        #[arg(long, default_value = "x86-64")]
        arch: Arch,
        /// Cargo's profile for the binary.
        #[arg(long, default_value = "release")]
        profile: String,
        /// Build only these.
        kinds: Vec<package::Kind>,
    },
}

#[derive(Args)]
struct GuestArgs {
    /// Boot this kernel, not each x86-64 one in turn.
    #[arg(long)]
    kernel: Option<Series>,
    /// Build nothing; run this with bash and exit with its status.
    #[arg(long, value_name = "COMMAND", conflicts_with = "filters")]
    run: Option<String>,
    /// Stop a guest that has run for this long.
    #[arg(long, value_name = "SECONDS", default_value_t = suite::GUEST_TIMEOUT.as_secs())]
    timeout: u64,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

fn main() -> ExitCode {
    run(Cli::parse().task.unwrap_or(Task::Bpf { check: false })).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Bpf { check: false } => bpf::write()?,
        Task::Bpf { check: true } => bpf::check()?,
        Task::Layouts { runtime } => layouts::write(runtime.as_deref())?,
        Task::Cfi { paths } => cfi::compare(&paths)?,
        Task::Host { filters } => suite::on_host(&filters)?,
        Task::Guest(args) => return in_guests(args),
        Task::DebugKernel(args) => debug_kernel::check(&args)?,
        Task::Test { full } => suite::all(full)?,
        Task::CrossBuild => suite::cross_build()?,
        Task::Lint => lint::all()?,
        Task::Bench(args) => bench::in_namespace(|| bench::compare(&args))?,
        Task::Feed(args) => bench::in_namespace(|| bench::feed(&args))?,
        Task::BenchWall(args) => bench::in_namespace(|| bench::waits(&args))?,
        Task::Soak(args) => bench::in_namespace(|| bench::soak(&args))?,
        Task::Package { arch, profile, kinds } => package::build(arch, &profile, &kinds)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn in_guests(args: GuestArgs) -> Result<ExitCode> {
    let kernels = if args.kernel.is_some() { args.kernel.as_slice() } else { &Series::X86_64 };
    let timeout = Duration::from_secs(args.timeout);
    let Some(script) = args.run else {
        return suite::in_guests(kernels, &args.filters, timeout).map(|()| ExitCode::SUCCESS);
    };
    let mut first_failure = 0;
    for &series in kernels {
        let (script, variables) = (script.clone(), Build::release(series.arch()).variables());
        let job = Job { script, folder: std::env::current_dir()?, variables, timeout };
        let status = guest::run(series, &job)?;
        if first_failure == 0 {
            first_failure = status;
        }
    }
    Ok(ExitCode::from(first_failure))
}
