//! What perf's samples do not say about a task: its names, its image and its cgroup. They come from the side-band
//! records, and from `/proc` for what began before us.

use profiler_common::hash::mix;
use profiler_common::record::ImageKey;
use profiler_profiles::formats::perf_data;
use profiler_support::cache::Cache;
use profiler_support::clock::SECOND_NS;

use crate::kernel::sideband;
use crate::perf_data::{TaskNames, Tasks};
use crate::pipeline::Record;
use crate::process::{Hierarchy, procfs};

/// A process that has been forgotten gets a new image, which costs only what is cached for the old one.
const MAX_IMAGES: usize = 1 << 15;
/// For a process that has ended, the cgroup of the nearest of this many ancestors is taken.
const MAX_ANCESTORS: usize = 8;

pub struct LiveTasks {
    names: Tasks,
    images: Cache<u32, Image>,
    hierarchy: Hierarchy,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub key: ImageKey,
    /// 0 if unknown, like the parent.
    pub cgroup: u64,
    parent: u32,
    seen_ns: u64,
    /// No record tells of a move to another cgroup, so it is read again after this time.
    cgroup_holds_until_ns: u64,
}

impl Image {
    fn new(pid: u32, parent: u32, time_ns: u64) -> Self {
        let key = ImageKey(mix(pid.into(), time_ns));
        Self { key, cgroup: 0, parent, seen_ns: time_ns, cgroup_holds_until_ns: 0 }
    }
}

impl LiveTasks {
    pub fn new(hierarchy: Hierarchy) -> Self {
        Self { names: Tasks::default(), images: Cache::new(MAX_IMAGES), hierarchy }
    }

    /// Appends what the pipeline must be told. A task outside our PID namespace has PID 0.
    pub fn take(&mut self, time_ns: u64, record: perf_data::Record, into: &mut Vec<(u64, Record)>) {
        match record {
            perf_data::Record::Name { pid: pid @ 1.., tid, name, is_exec } => {
                if is_exec {
                    let parent = self.images.peek(&pid).map_or(0, |image| image.parent);
                    self.images.insert(pid, Image::new(pid, parent, time_ns));
                } else {
                    self.look_up(pid, pid);
                }
                self.names.name(pid, tid, name, is_exec);
            }
            perf_data::Record::Fork { pid: pid @ 1.., parent, tid, parent_tid, .. } => {
                if pid == tid {
                    self.images.insert(pid, Image::new(pid, parent, time_ns));
                }
                self.look_up(parent, parent_tid);
                self.names.fork((pid, tid), (parent, parent_tid), true);
            }
            perf_data::Record::Map(map) if map.pid != 0 => {
                self.look_up(map.pid, map.pid);
                self.names.map(map.pid, sideband::mapping(&map, time_ns), true);
            }
            perf_data::Record::Exit { pid, tid } => self.names.exit(pid, tid),
            // The other kinds mean the same with either source.
            other => into.extend(sideband::convert(other, time_ns).map(|record| (time_ns, record))),
        }
        let changes = self.names.changes.drain(..);
        into.extend(changes.map(|(pid, change)| (time_ns, Record::Process { pid, change })));
    }

    /// For when records were lost.
    pub fn forget_names(&mut self) {
        self.names = Tasks::default();
    }

    pub fn names(&mut self, pid: u32, tid: u32) -> TaskNames {
        self.look_up(pid, tid);
        self.names.names(pid, tid)
    }

    fn look_up(&mut self, pid: u32, tid: u32) {
        for task in [pid, tid] {
            if !self.names.knows(pid, task)
                && let Some(name) = procfs::comm(task)
            {
                self.names.name(pid, task, &name, false);
                if task == pid {
                    self.names.set_exe(pid, procfs::exe_name(pid).map(Into::into));
                }
            }
        }
    }

    /// Whenever it has read the cgroup, it appends the record that announces it.
    pub fn image(&mut self, pid: u32, time_ns: u64, into: &mut Vec<(u64, Record)>) -> Image {
        let mut image = *self.images.get_or_insert_with(pid, || Image::new(pid, 0, time_ns));
        if time_ns < image.cgroup_holds_until_ns {
            return image;
        }
        // A young process is the most likely to be moved.
        image.cgroup_holds_until_ns = time_ns + SECOND_NS.min(time_ns.saturating_sub(image.seen_ns));
        let generations = if image.cgroup == 0 { 1 + MAX_ANCESTORS } else { 1 };
        let line = std::iter::successors(Some(pid), |pid| self.images.peek(pid).map(|image| image.parent));
        if let Some(path) = line.take(generations).find_map(|pid| self.hierarchy.cgroup_of(pid)) {
            image.cgroup = self.hierarchy.id_of(&path);
            into.push((time_ns, Record::Cgroup { id: image.cgroup, path }));
        }
        *self.images.insert(pid, image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Change;

    /// No process can have this PID.
    const GONE: u32 = 1 << 23;

    #[test]
    fn a_child_that_is_gone_has_its_parents_names_until_exec_and_its_parents_cgroup() {
        let (us, mut tasks, mut records) =
            (std::process::id(), LiveTasks::new(Hierarchy::find()), Vec::new());
        let fork =
            perf_data::Record::Fork { pid: GONE, parent: us, tid: GONE, parent_tid: us, inherits: true };
        tasks.take(1, fork, &mut records);
        let (ours, inherited) = (tasks.names(us, us), tasks.names(GONE, GONE));
        assert!(ours.exe.is_some() && (ours.comm, ours.exe) == (inherited.comm, inherited.exe));
        let forked = tasks.image(GONE, 2, &mut Vec::new());
        assert_eq!(forked.cgroup, tasks.image(us, 2, &mut Vec::new()).cgroup);

        let exec = perf_data::Record::Name { pid: GONE, tid: GONE, name: b"next", is_exec: true };
        tasks.take(3, exec, &mut records);
        assert_eq!(tasks.names(GONE, GONE).comm.as_deref(), Some("next"));
        assert_ne!(tasks.image(GONE, 4, &mut Vec::new()).key, forked.key);
        assert!(matches!(
            records[..],
            [
                (1, Record::Process { pid: GONE, change: Change::Fork { .. } }),
                (3, Record::Process { pid: GONE, change: Change::Exec })
            ]
        ));
    }
}
