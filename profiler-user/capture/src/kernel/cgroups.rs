//! Hearing of cgroups from the kernel, and telling it which of them are in scope.

use anyhow::Result;
use aya::maps::{HashMap, Map, MapData};
use bytemuck::try_from_bytes;
use profiler_common::record::{CgroupNotice, kind};

pub const MAX_VERDICTS: u32 = 1 << 12;

pub struct CgroupVerdicts(HashMap<MapData, u64, u64>);

impl CgroupVerdicts {
    pub(super) fn new(map: Map) -> Result<Self> {
        Ok(Self(map.try_into()?))
    }

    pub fn set(&mut self, id: u64, is_in_scope: bool) {
        if let Err(error) = self.0.insert(id, u64::from(is_in_scope), 0) {
            log::debug!("cannot tell the kernel about cgroup {id}: {error}");
        }
    }

    /// The kernel announces it again with its next tick.
    pub fn remove(&mut self, id: u64) {
        self.0.remove(&id).ok();
    }
}

/// A notice's time, its cgroup's id and its path. `None` for another kind of record.
pub(super) fn parse_notice(record: &[u8]) -> Option<(u64, u64, String)> {
    let notice = try_from_bytes::<CgroupNotice>(record).ok().filter(|notice| notice.kind == kind::CGROUP)?;
    let names = notice.names.iter().take(notice.levels as usize);
    let names: Vec<_> = names.map(|name| &name[..memchr::memchr(0, name).unwrap_or(name.len())]).collect();
    Some((notice.time_ns, notice.id, format!("/{}", String::from_utf8_lossy(&names.join(&b'/')))))
}
