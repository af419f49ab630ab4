//! The requests that still hang, which are remembered so that a resource costs one wait and not one for every sample.

use std::hash::{BuildHasher, Hash};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::wire;

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// One hang tends to bring more, and the waits add up.
const SHORT_TIME_LIMIT: Duration = Duration::from_millis(250);
/// With this many of its members hanging, a whole group is given up.
const MAX_HUNG_MEMBERS: usize = 4;
/// Each holds a thread and a few descriptors. At this many, nothing more is asked.
const MAX_HUNG: usize = 128;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What a request may have to wait for. It is a member of a group, such as a file on a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resource {
    group: u64,
    member: u64,
}

impl Resource {
    pub fn new(group: impl Hash, member: impl Hash) -> Self {
        let hasher = FixedState::default();
        Self { group: hasher.hash_one(group), member: hasher.hash_one(member) }
    }

    /// Its entries in `/proc` wait for locks that it may hold while it hangs itself.
    pub fn process(pid: u32) -> Self {
        Self::new(("process", pid), ())
    }

    pub fn file(device: u64, inode: u64) -> Self {
        Self::new(("device", device), inode)
    }
}

pub struct HungRequests {
    /// Each with the socket on which its reply is due.
    hung: Vec<(Resource, OwnedFd)>,
    warned: Option<Instant>,
}

impl HungRequests {
    pub const NONE: Self = Self { hung: Vec::new(), warned: None };

    pub fn add(&mut self, resource: Resource, pending: OwnedFd) {
        self.hung.push((resource, pending));
        if self.warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            log::warn!(
                "a file system does not answer; code that needs its files gets no names until it does"
            );
        }
    }

    pub fn is_hung(&mut self, resource: Resource) -> bool {
        self.hung.retain(|(_, pending)| !wire::is_ready(pending, Duration::ZERO));
        let mut group = self.hung.iter().filter(|(hung, _)| hung.group == resource.group);
        group.clone().count() >= MAX_HUNG_MEMBERS || group.any(|(hung, _)| *hung == resource)
    }

    /// `None` if it is not to be asked at all.
    pub fn time_limit(&mut self, resource: Resource) -> Option<Duration> {
        if self.is_hung(resource) || self.hung.len() >= MAX_HUNG {
            return None;
        }
        Some(if self.hung.is_empty() { TIME_LIMIT } else { SHORT_TIME_LIMIT })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hang(requests: &mut HungRequests, resource: Resource) -> OwnedFd {
        let (pending, reply_to) = wire::socket_pair().unwrap();
        requests.add(resource, pending);
        reply_to
    }

    #[test]
    fn a_file_is_given_up_until_it_answers_and_its_device_only_after_several() {
        let mut requests = HungRequests::NONE;
        let first = hang(&mut requests, Resource::file(1, 1));
        assert_eq!(requests.time_limit(Resource::file(1, 1)), None);
        assert_eq!(requests.time_limit(Resource::file(1, 9)), Some(SHORT_TIME_LIMIT));

        let _others = [2, 3, 4].map(|inode| hang(&mut requests, Resource::file(1, inode)));
        assert!(requests.is_hung(Resource::file(1, 9)));
        assert!(!requests.is_hung(Resource::file(2, 1)) && !requests.is_hung(Resource::process(1)));

        wire::send(&first, &(), &[]).unwrap();
        assert!(!requests.is_hung(Resource::file(1, 1)) && !requests.is_hung(Resource::file(1, 9)));
        assert!(requests.is_hung(Resource::file(1, 2)));
    }
}
