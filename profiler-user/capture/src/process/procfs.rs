//! Reading `/proc`. A process can end at any moment, so every answer is optional.
//!
//! A process that hangs may hold the locks that its `maps` and `stat` take, so those are read by the broker.
//! `status`, `comm` and `schedstat` take none.

use std::fs;

use profiler_code::binary::read_in_proc;
use profiler_common::address::{Address, FileOffset};
use profiler_support::clock;
use rustix::process::{Pid, test_kill_process};

use super::mapping::{Backing, Listing, Mapping, without_deleted_mark};

/// A zombie counts.
pub fn exists(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn all_pids() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Ask by a live thread's id, since a leader that has ended shows none.
pub fn mappings(pid: u32, tid: u32) -> Listing {
    let text = read_in_proc(pid, tid, "maps").unwrap_or_default();
    let now_ns = clock::monotonic_ns();
    text.split(|&byte| byte == b'\n').filter_map(|line| parse_mapping(line, now_ns)).collect()
}

fn parse_mapping(line: &[u8], seen_ns: u64) -> Option<(Mapping, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), permissions, offset) = (field()?.split_once('-')?, field()?, hex(field()?)?);
    let ((major, minor), inode) = (field()?.split_once(':')?, field()?.parse().ok()?);
    let device = libc::makedev(hex(major)? as u32, hex(minor)? as u32);
    let backing =
        Backing::new(fields.next().unwrap_or_default().trim_ascii_start(), device, inode, 0, seen_ns);
    let addresses = Address(hex(start)?)..Address(hex(end)?);
    Some((Mapping { addresses, offset: FileOffset(offset), backing }, permissions.contains('x')))
}

/// Since the Unix epoch.
pub fn started_ns(pid: u32) -> Option<i64> {
    let text = read_in_proc(pid, pid, "stat").ok()?;
    // The name may hold anything, brackets included.
    let after_name = str::from_utf8(&text[memchr::memrchr(b')', &text)? + 1..]).ok()?;
    let ticks: i64 = after_name.split_ascii_whitespace().nth(19)?.parse().ok()?;
    Some(clock::boot_unix_ns() + ticks * (clock::SECOND_NS / rustix::param::clock_ticks_per_second()) as i64)
}

/// Whether its namespace for either is another than ours.
pub fn has_own_mounts_or_pids(pid: u32) -> bool {
    ["mnt", "pid"].into_iter().any(|kind| {
        fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok()
            != fs::read_link(format!("/proc/self/ns/{kind}")).ok()
    })
}

pub fn comm(pid: u32) -> Option<Vec<u8>> {
    Some(fs::read(format!("/proc/{pid}/comm")).ok()?.strip_suffix(b"\n")?.into())
}

/// The file name of its executable. A kernel thread has none.
pub fn exe_name(pid: u32) -> Option<String> {
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(String::from_utf8_lossy(without_deleted_mark(path.file_name()?.as_encoded_bytes())).into())
}

pub fn parent(pid: u32) -> Option<u32> {
    status_numbers(pid, "PPid")?.first().copied()
}

/// The numbers on one line of a task's `status`, such as `Tgid` or `Uid`.
pub fn status_numbers(tid: u32, key: &str) -> Option<Vec<u32>> {
    status_line(tid, key)?.split_ascii_whitespace().map(|number| number.parse().ok()).collect()
}

/// The resident anonymous memory of a live thread's process.
pub fn anonymous_bytes(tid: u32) -> Option<u64> {
    Some(status_line(tid, "RssAnon")?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

fn status_line(tid: u32, key: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{tid}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().into()))
}

/// How often a thread has left a CPU. `None` if it is running or runnable.
pub fn switches_if_blocked(tid: u32) -> Option<u64> {
    status_line(tid, "State").filter(|state| !state.starts_with('R'))?;
    let count = |key| status_line(tid, key)?.parse::<u64>().ok();
    Some(count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?)
}

/// How long a process's live threads have been ready to run without a CPU.
pub fn run_queue_wait_ns(pid: u32) -> u64 {
    let wait_of = |tid: u32| {
        let has_ended = status_line(tid, "State")?.starts_with(['Z', 'X']);
        let text =
            fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat")).ok().filter(|_| !has_ended)?;
        text.split(' ').nth(1)?.parse::<u64>().ok()
    };
    threads(pid).into_iter().filter_map(wait_of).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_loses_the_deleted_mark() {
        let line = b"7f00-7f80 r-xp 00002000 fe:01 42                   /opt/my app/\xffrun (deleted)";
        let (mapping, executable) = parse_mapping(line, 0).unwrap();
        let file = mapping.file().unwrap();
        assert_eq!(
            (&mapping.addresses, mapping.offset, executable),
            (&(Address(0x7f00)..Address(0x7f80)), FileOffset(0x2000), true)
        );
        assert_eq!(file.path.as_os_str().as_encoded_bytes(), b"/opt/my app/\xffrun");
        assert_eq!((file.device, file.inode), (libc::makedev(0xfe, 1), 42));
        assert_eq!(
            parse_mapping(b"1000-2000 rwxp 00000000 00:00 0 ", 0).unwrap().0.backing,
            Backing::Anonymous
        );
    }

    #[test]
    fn our_own_process_is_described() {
        let pid = std::process::id();
        assert_eq!(parent(pid), Some(std::os::unix::process::parent_id()));
        assert!(started_ns(pid).unwrap() <= clock::unix_ns() && !comm(pid).unwrap().ends_with(b"\n"));
        assert_eq!(status_numbers(pid, "Tgid"), Some(vec![pid]));
        let here = Address(exists as *const () as u64);
        assert!(
            mappings(pid, pid)
                .iter()
                .any(|(mapping, executable)| *executable && mapping.addresses.contains(&here))
        );
    }
}
