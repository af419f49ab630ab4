//! What makes a window show less time than was spent: lost samples, stalls and throttling.

use foldhash::HashMap;
use serde::Serialize;

use crate::store::archive::Part;
use crate::store::index::Summary;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Trouble {
    pub lost: u64,
    pub late_ticks: u64,
    pub stalled_ns: u64,
    pub throttled_ns: u64,
}

impl Trouble {
    pub fn add(&mut self, other: Self) {
        self.lost = self.lost.saturating_add(other.lost);
        self.late_ticks = self.late_ticks.saturating_add(other.late_ticks);
        self.stalled_ns = self.stalled_ns.saturating_add(other.stalled_ns);
        self.throttled_ns = self.throttled_ns.saturating_add(other.throttled_ns);
    }
}

impl Part<'_> {
    /// The windows that had any, each with the cgroup that was throttled most. A cgroup whose samples are
    /// all filtered out is left out.
    pub(super) fn troubles(&self) -> impl Iterator<Item = (&Summary, Trouble, &str)> {
        let mut is_shown = HashMap::<_, bool>::default();
        for (set, &is_taken) in self.sets.iter().enumerate() {
            *is_shown.entry(self.label(set, "cgroup")).or_default() |= is_taken;
        }
        let is_any_shown = self.sets.is_empty() || self.sets.contains(&true);
        let windows =
            self.segment.head.windows.iter().zip(&self.windows).filter(move |it| *it.1 && is_any_shown);
        windows.filter_map(move |(window, _)| {
            let throttled =
                window.throttled.iter().filter(|(path, _)| is_shown.get(&Some(path)) != Some(&false));
            let trouble = Trouble {
                lost: window.lost,
                late_ticks: window.late_ticks,
                stalled_ns: window.stalled_ns,
                throttled_ns: throttled.clone().map(|it| it.1).fold(0, u64::saturating_add),
            };
            let worst = throttled.max_by_key(|it| it.1).map_or("", |it| &it.0);
            (trouble != Trouble::default()).then_some((window, trouble, worst))
        })
    }
}
