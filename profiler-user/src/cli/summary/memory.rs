//! The part of a summary that says who holds memory.

use profiler_capture::record::{MemoryStats, Stats};
use profiler_profiles::formats::quantity;
use profiler_profiles::{Profile, ValueType};

use super::figures::{count, percent, shortened};

const ROWS: usize = 10;

fn size(bytes: u64) -> String {
    quantity::size(bytes as i64)
}

pub fn overview(memory: &MemoryStats) -> Vec<String> {
    let mut lines = vec![format!(
        "{} became resident. {} is in use at the end, of which {} is from before the recording.",
        size(memory.allocated_bytes),
        size(memory.in_use_bytes),
        size(memory.before_recording_bytes),
    )];
    if memory.in_use_bytes - memory.before_recording_bytes < memory.allocated_bytes / 2 {
        let hint =
            "Most of it was given back, or its process has ended. --sample-type alloc_space shows it all.";
        lines.push(hint.into());
    }
    lines
}

pub fn largest(profile: &Profile, width: usize) -> Vec<String> {
    let mut profile = profile.clone();
    if profile.select_sample_type(&ValueType::inuse_space().name).is_err() || profile.total() == 0 {
        return Vec::new();
    }
    profile.cut_at_application();
    let mut lines = vec![String::new(), "Memory in use, by the function that first touched it".into()];
    for function in profile.hottest_functions(ROWS).iter().filter(|function| function.self_value > 0) {
        let bytes = function.self_value as u64;
        let name = shortened(&function.name, width.saturating_sub(22).max(30));
        lines.push(format!("  {:>6}  {:>10}  {name}", percent(bytes, profile.total() as u64), size(bytes)));
    }
    lines
}

pub fn quality(stats: &Stats, memory: &MemoryStats) -> Vec<String> {
    let kernel = &stats.kernel.memory;
    let mut lines = Vec::new();
    if memory.allocated_bytes > 0 {
        let whole = percent(memory.whole_bytes(), memory.allocated_bytes);
        lines.push(format!(
            "{whole} of the new memory has a whole stack, from {} samples.",
            count(kernel.sampled)
        ));
    }
    for (lost, what) in [(kernel.lost_ring_full, "samples"), (kernel.lost_moves, "releases")] {
        let cause = "the profiler fell behind and its buffer was full";
        lines.extend((lost > 0).then(|| format!("  {} {what} of memory were lost: {cause}.", count(lost))));
    }
    lines
}
