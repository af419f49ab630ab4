//! Opening and naming real binaries as a recording does, which a sandbox can forbid in many ways.

use std::sync::Arc;

use anyhow::{Context, Result};
use profiler_code::binary::{Binary, DebugFinder, ForeignFile, Handle};
use profiler_code::symbols::{Naming, NativeSymbols};
use profiler_code::unwind::Tables;
use profiler_common::address::ElfAddress;

use super::finding::{Finding, Topic};
use crate::process::{Mapping, ProcessView, procfs};

/// Some addresses fall between functions, so this many are tried.
const ADDRESSES: u64 = 8;

/// Tries our own program, whose code we may surely read, and then our parent's, which a sandbox may hide.
pub fn try_naming() -> Finding {
    const SANDBOX: &str = "see whether a seccomp filter, SELinux or AppArmor denies it (dmesg)";
    let own = match open_own_binary() {
        Ok(binary) => binary,
        Err(error) => {
            return Topic::ProgramNames.broken(format!("programs get no names: {error:#}"), SANDBOX);
        }
    };
    // A parent outside our PID namespace has the number 0.
    let parent = std::os::unix::process::parent_id();
    if parent != 0
        && let Err(error) = open_program(parent)
    {
        return Topic::ProgramNames.limited(
            format!("some programs get no names: {error:#}"),
            format!(
                "grant the capabilities above, do not hide processes (hidepid, ProtectProc), and {SANDBOX}"
            ),
        );
    }
    let path = own.path.clone();
    Topic::ProgramNames.fine(match some_function(own) {
        Some(function) => format!("opened {path}, and named {function}"),
        None => format!("opened {path}, which has no symbols to try"),
    })
}

fn open_own_binary() -> Result<Binary> {
    let pid = std::process::id();
    let binary = open_program(pid)?;
    // Programs that have ended, debug files and perf maps can be reached only by a path in a process's root.
    let by_path =
        Handle::in_proc(pid, pid, "root").and_then(|root| ForeignFile::open(root.below("/proc/version")?));
    by_path.context("cannot open a file by its path in a process's root")?;
    Ok(binary)
}

/// The first mapping of code from a file, which is usually the program's own.
fn code_of(pid: u32) -> Result<Mapping> {
    let mut mappings = procfs::mappings(pid, pid).into_iter();
    let code = mappings.find(|(mapping, is_executable)| *is_executable && mapping.file().is_some());
    code.map(|(mapping, _)| mapping).with_context(|| format!("cannot read /proc/{pid}/maps"))
}

fn open_program(pid: u32) -> Result<Binary> {
    let mapping = code_of(pid)?;
    let path = mapping.file().context("the mapping has no file")?.path.to_string_lossy();
    let opened = ProcessView::of(pid).open(&mapping);
    let opened = opened.with_context(|| format!("cannot open {path}, which process {pid} runs"))?;
    let file = opened.file.map().ok().flatten().with_context(|| format!("cannot map {path}"))?;
    Binary::new(path.to_string(), file, opened.root).with_context(|| format!("cannot read {path}"))
}

/// The shortest name among a few of the binary's functions.
fn some_function(binary: Binary) -> Option<String> {
    let text = binary.layout.section(".text")?.extent;
    let addresses: Vec<_> =
        (0..ADDRESSES).map(|step| ElfAddress(text.address.0 + step * (text.size / ADDRESSES))).collect();
    let finder = DebugFinder::new(Vec::new(), None);
    let symbols = NativeSymbols::load(Arc::new(Tables::new(binary)), &finder, &mut |_| true);
    let names = symbols.name_all(&addresses, &mut |_| true).into_iter().filter_map(|naming| match naming {
        Naming::Named(mut frames) => Some(frames.pop()?.function.name),
        Naming::Unnamed(_) => None,
    });
    names.min_by_key(String::len)
}
