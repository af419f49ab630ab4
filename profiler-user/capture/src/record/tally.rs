//! The stacks of a recording since its last cut.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use profiler_code::runtimes::Runtime;
use profiler_code::symbols::KernelFrame;
use profiler_common::record::Count;
use profiler_common::scope::Comm;
use profiler_common::unwind::{Site, Stop};
use profiler_profiles::{CgroupLoad, Function, Size};

use super::cgroups::Cgroup;
use super::journal::{Journal, Moment};

/// Past any of these, a new stack keeps only its process's name. Together they are within what a reader takes.
const MAX_STACKS: usize = 3 << 20;
const MAX_PLACES: usize = 1 << 20;
const MAX_OWNERS: usize = 1 << 20;
const MAX_FRAMES: usize = 1 << 27;

/// Where a frame is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Native(Site),
    Kernel(KernelFrame),
    /// Generated code, with its name if it has one.
    Jit(Option<Arc<str>>),
    /// The function's name is empty if it is unknown, and the line 0.
    Interpreted {
        runtime: Runtime,
        function: Arc<Function>,
        line: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub pid: u32,
    /// 0 unless threads are counted apart.
    pub tid: u32,
    pub cgroup: Option<Arc<Cgroup>>,
    pub comm: Comm,
    pub thread: Comm,
    pub exe: Option<Arc<str>>,
    pub is_kernel: bool,
}

/// A process's own name, and its executable's.
type ProcessName = (Comm, Option<Arc<str>>);

#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    pub owner: u32,
    pub stop: Stop,
    /// Leaf first.
    pub places: Box<[u32]>,
}

#[derive(Default)]
pub struct Tally {
    pub stacks: IndexMap<Stack, Count, RandomState>,
    pub places: IndexSet<Place, RandomState>,
    pub owners: IndexSet<Owner, RandomState>,
    pub journal: Option<Journal>,
    pub loads: Vec<CgroupLoad>,
    /// What to do about runtimes whose code had no names.
    pub hints: BTreeSet<&'static str>,
    /// Ticks that user space finished from a stack copy.
    pub copies: u64,
    pub lost_mapping_records: u64,
    /// Ticks that the kernel passed on before it knew that their cgroup is not chosen.
    pub out_of_scope: u64,
    /// Counts whose stack never came.
    pub unresolved: u64,
    /// Whether nothing more will be counted, in this tally or a later one.
    pub is_last: bool,
    /// It takes no new stack once its profile would be this large.
    pub max_profile_bytes: Option<u64>,
    pub ticks: u64,
    frames: usize,
    /// The processes that have had a stack for which there was no room.
    overflowed: BTreeSet<ProcessName>,
}

impl Tally {
    pub fn is_full(&self) -> bool {
        self.max_profile_bytes.is_some_and(|most| self.profile_bytes() >= most)
            || self.stacks.len() >= MAX_STACKS
            || self.places.len() >= MAX_PLACES
            || self.owners.len() >= MAX_OWNERS
            || self.frames >= MAX_FRAMES
    }

    /// About how much memory it will take as a profile.
    pub fn profile_bytes(&self) -> u64 {
        // A label ties each stack to its ticks.
        let label_sets = self.owners.len() + if self.journal.is_some() { self.stacks.len() } else { 0 };
        Size { stacks: self.stacks.len(), frames: self.frames, locations: self.places.len(), label_sets }
            .bytes()
    }

    /// The part of that which it holds already, and hands over to the profile.
    pub fn stack_bytes(&self) -> u64 {
        (self.frames * size_of::<u32>() + self.stacks.len() * size_of::<(Stack, Count)>()) as u64
    }

    /// The place's index; `None` if it is new and there is no room. A new native site is added to `unnamed`.
    pub fn place(&mut self, place: Place, unnamed: &mut Vec<Site>) -> Option<u32> {
        if let Some(index) = self.places.get_index_of(&place) {
            return Some(index as u32);
        }
        if self.is_full() {
            return None;
        }
        if let Place::Native(site) = place {
            unnamed.push(site);
        }
        Some(index_in(&mut self.places, place))
    }

    /// Counts one tick and returns its stack's index. `places` is `None` if one of them found no room.
    pub fn add_tick(
        &mut self,
        owner: Owner,
        stop: Stop,
        places: Option<Box<[u32]>>,
        moment: Moment,
    ) -> usize {
        let stack = self.stack(owner, stop, places);
        self.count(stack, Count { ticks: 1, nanoseconds: moment.weight });
        if let Some(journal) = &mut self.journal {
            journal.push(Moment { stack: stack as u32, ..moment });
        }
        stack
    }

    /// Copies a stack from an earlier tally, without its count, and returns its index here.
    pub fn carry_over(&mut self, earlier: &Self, stack: usize, unnamed: &mut Vec<Site>) -> Option<usize> {
        let (stack, _) = earlier.stacks.get_index(stack)?;
        let places =
            stack.places.iter().map(|&place| self.place(earlier.places[place as usize].clone(), unnamed));
        let places = places.collect();
        Some(self.stack(earlier.owners[stack.owner as usize].clone(), stack.stop, places))
    }

    fn stack(&mut self, owner: Owner, stop: Stop, places: Option<Box<[u32]>>) -> usize {
        // The blocklist needs the executable to know a name that Linux has cut.
        let process = (owner.comm, owner.exe.clone());
        let found = places.and_then(|places| {
            if self.is_full() {
                self.stacks.get_index_of(&Stack {
                    owner: self.owners.get_index_of(&owner)? as u32,
                    stop,
                    places,
                })
            } else {
                let owner = index_in(&mut self.owners, owner);
                Some(self.insert(Stack { owner, stop, places }))
            }
        });
        found.unwrap_or_else(|| self.overflow(process))
    }

    fn overflow(&mut self, process: ProcessName) -> usize {
        // Names can be endless too.
        const MAX_NAMES: usize = 1024;
        if self.overflowed.len() < MAX_NAMES {
            self.overflowed.insert(process.clone());
        }
        let (comm, exe) = if self.overflowed.contains(&process) { process } else { Default::default() };
        let owner = index_in(&mut self.owners, Owner { comm, exe, ..Owner::default() });
        self.insert(Stack { owner, stop: Stop::ProfileFull, places: [].into() })
    }

    fn insert(&mut self, stack: Stack) -> usize {
        let frames = stack.places.len();
        let entry = self.stacks.entry(stack);
        if let indexmap::map::Entry::Vacant(_) = entry {
            self.frames += frames;
        }
        let index = entry.index();
        entry.or_default();
        index
    }

    pub fn count(&mut self, stack: usize, more: Count) {
        // The index is stale if the recording has finished without waiting for its caller.
        if let Some((_, count)) = self.stacks.get_index_mut(stack) {
            count.ticks += more.ticks;
            count.nanoseconds += more.nanoseconds;
            self.ticks += more.ticks;
        }
    }
}

pub fn index_in<T: Hash + Eq>(set: &mut IndexSet<T, RandomState>, value: T) -> u32 {
    set.insert_full(value).0 as u32
}

/// A name from the kernel: bytes up to the first zero.
pub fn text(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&name[..memchr::memchr(0, name).unwrap_or(name.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tally_keeps_known_stacks_and_still_counts_new_ones() {
        let mut tally = Tally::default();
        let add = |tally: &mut Tally, offset| {
            let place = tally.place(Place::Native(Site::in_binary(1, offset)), &mut Vec::new());
            tally.add_tick(
                Owner { exe: Some("app".into()), ..Owner::default() },
                Stop::Entry,
                place.map(|place| [place].into()),
                Moment::default(),
            );
        };
        add(&mut tally, 1);
        tally.frames = MAX_FRAMES;
        [1, 2, 3, 4].into_iter().for_each(|offset| add(&mut tally, offset));
        let stacks: Vec<_> = tally.stacks.iter().map(|(stack, count)| (stack.stop, count.ticks)).collect();
        assert_eq!(stacks, [(Stop::Entry, 2), (Stop::ProfileFull, 3)]);
        assert_eq!(tally.places.len(), 1);
        assert!(tally.owners.iter().all(|owner| owner.exe.as_deref() == Some("app")));
    }
}
