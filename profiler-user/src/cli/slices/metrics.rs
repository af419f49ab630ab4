//! The account of a recording's ticks, as Prometheus metrics.

use profiler_capture::record::{Stats, WaitStats, reason};
use profiler_service::web::Metrics;
use profiler_support::clock::SECOND_NS;

pub fn write(stats: &Stats, out: &mut Metrics) {
    for (outcome, ticks) in [
        ("recorded", stats.recorded),
        ("idle", stats.kernel.idle),
        ("out_of_scope", stats.kernel.out_of_scope),
        ("blocked", stats.blocked),
        ("lost", stats.lost()),
    ] {
        out.counter("profiler_ticks_total", "Ticks, by what became of them.", &[("outcome", outcome)], ticks);
    }
    for (why, ticks) in [("ring_full", stats.kernel.lost_ring_full), ("unresolved", stats.lost_unresolved)] {
        out.counter("profiler_lost_ticks_total", "Lost ticks, by reason.", &[("reason", why)], ticks);
    }
    for (stop, ticks) in stats.truncations() {
        let labels = [("reason", reason(stop).0)];
        out.counter("profiler_truncated_ticks_total", "Recorded ticks whose stack is cut.", &labels, ticks);
    }
    let lost_records = stats.lost_mapping_records;
    for (name, help, count) in [
        ("profiler_unnamed_ticks_total", "Recorded ticks whose leaf has no name.", stats.unnamed),
        ("profiler_late_ticks_total", "Ticks that came over 1.5 periods late.", stats.kernel.late_ticks),
        ("profiler_stack_copies_total", "Ticks that were finished in user space.", stats.copies),
        ("profiler_lost_mapping_records_total", "Process records that were dropped.", lost_records),
    ] {
        out.counter(name, help, &[], count);
    }
    let [stalled, gap] =
        [stats.kernel.stalled_ns, stats.kernel.max_gap_ns].map(|ns| ns as f64 / SECOND_NS as f64);
    out.counter("profiler_stalled_seconds_total", "Time that no tick stands for.", &[], stalled);
    out.gauge("profiler_max_tick_gap_seconds", "The longest gap between two ticks so far.", &[], gap);
    if let Some(waits) = &stats.waits {
        write_waits(stats, waits, out);
    }
    if stats.memory.is_some() {
        let kernel = &stats.kernel.memory;
        for (kind, count) in [("sample", kernel.lost_ring_full), ("release", kernel.lost_moves)] {
            let help = "Records of memory that found the buffer full.";
            out.counter("profiler_lost_memory_records_total", help, &[("kind", kind)], count);
        }
    }
}

fn write_waits(stats: &Stats, waits: &WaitStats, out: &mut Metrics) {
    let kernel = &stats.kernel.waits;
    for (outcome, count) in [
        ("sampled", kernel.sampled),
        ("not_sampled", kernel.skipped),
        ("out_of_scope", kernel.out_of_scope),
        ("lost", kernel.lost()),
    ] {
        out.counter("profiler_waits_total", "Waits, by what became of them.", &[("outcome", outcome)], count);
    }
    for (outcome, time_ns) in [
        ("whole", waits.whole_ns()),
        ("truncated", waits.truncated_ns),
        ("without_stack", waits.without_stack_ns),
        ("blocked", waits.blocked_ns),
        ("lost", waits.lost_ns),
    ] {
        let (help, seconds) = ("Time off the CPU, by what became of it.", time_ns as f64 / SECOND_NS as f64);
        out.counter("profiler_off_cpu_seconds_total", help, &[("outcome", outcome)], seconds);
    }
}
