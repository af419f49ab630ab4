//! The CPU time and memory of a process, with those of its BPF programs and maps.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Child;
use std::{fs, io, mem};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// With the broker's.
    pub process_seconds: f64,
    pub bpf_seconds: f64,
    pub ticks: f64,
    pub resident_bytes: f64,
    /// The broker's resident memory, and the BPF maps less the part that is mapped.
    pub other_bytes: f64,
    pub descriptors: usize,
}

/// The kernel times BPF programs for as long as the result is open.
pub fn time_bpf_programs() -> Result<OwnedFd> {
    const ENABLE_STATISTICS: u32 = 32;
    let run_time = 0u32;
    // SAFETY: the command reads one 32-bit word.
    let descriptor = unsafe { libc::syscall(libc::SYS_bpf, ENABLE_STATISTICS, &raw const run_time, 4) };
    ensure!(descriptor >= 0, "cannot time BPF programs: {}", io::Error::last_os_error());
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let entries = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
        let infos: Vec<_> = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
        // One program or map may have several descriptors.
        let each = |id, key| -> BTreeMap<u64, f64> {
            infos.iter().filter_map(|info| Some((number(info, id)? as u64, number(info, key)?))).collect()
        };
        let is_tick = |info: &&String| number(info, "prog_type:") == Some(7.0);
        let tick_counts = infos.iter().filter(is_tick).filter_map(|info| number(info, "run_cnt:"));
        let mappings = fs::read_to_string(format!("/proc/{pid}/smaps"))?;
        let mapped_maps: f64 =
            mappings.split("bpf-map").skip(1).filter_map(|rest| number(rest, "Rss:")).sum();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
        let children: Vec<u32> = children.split_whitespace().flat_map(str::parse).collect();
        let map_bytes = each("map_id:", "memlock:").values().sum::<f64>() - 1024.0 * mapped_maps;
        Ok(Self {
            process_seconds: process_seconds(pid)
                + children.iter().copied().map(process_seconds).sum::<f64>(),
            bpf_seconds: each("prog_id:", "run_time_ns:").values().sum::<f64>() / 1e9,
            ticks: tick_counts.fold(0.0, f64::max),
            resident_bytes: resident_bytes(pid).context("it has ended")?,
            other_bytes: map_bytes + children.into_iter().filter_map(resident_bytes).sum::<f64>(),
            descriptors: infos.len(),
        })
    }

    pub fn seconds(&self) -> f64 {
        self.process_seconds + self.bpf_seconds
    }
}

fn number(text: &str, key: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

fn resident_bytes(pid: u32) -> Option<f64> {
    Some(1024.0 * number(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "VmRSS:")?)
}

fn process_seconds(pid: u32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes one value of the given type.
    unsafe {
        libc::clock_getcpuclockid(pid as i32, &raw mut clock);
        libc::clock_gettime(clock, &raw mut time);
    }
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn signal(target: i32, signal: i32) {
    // SAFETY: has no preconditions.
    unsafe { libc::kill(target, signal) };
}

/// Waits for its end, and returns its CPU seconds and its most resident bytes.
pub fn reap(child: Child) -> (f64, f64) {
    // SAFETY: all zeros is a valid `rusage`, which the call then fills.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::wait4(child.id() as i32, std::ptr::null_mut(), 0, &raw mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(usage.ru_utime) + seconds(usage.ru_stime), 1024.0 * usage.ru_maxrss as f64)
}
