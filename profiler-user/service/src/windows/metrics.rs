//! The metrics of the store and of collectors.

use crate::export::CollectorCounts;
use crate::store::Counts;
use crate::web::Metrics;

impl Counts {
    pub fn write_metrics(&self, out: &mut Metrics) {
        out.gauge("profiler_store_windows", "Windows in the store.", &[], self.windows);
        out.gauge("profiler_store_bytes", "Size of the store's windows and indexes.", &[], self.bytes);
        for (result, count) in [("written", self.written), ("failed", self.failed)] {
            let help = "Windows given to the store.";
            out.counter("profiler_store_writes_total", help, &[("result", result)], count);
        }
        out.counter("profiler_store_expired_total", "Windows that retention removed.", &[], self.expired);
        out.counter("profiler_store_evicted_total", "Windows removed for a full disk.", &[], self.evicted);
        out.gauge("profiler_store_held_windows", "Windows that wait for the disk.", &[], self.held);
    }
}

impl CollectorCounts {
    pub fn write_metrics(&self, out: &mut Metrics) {
        let collector = ("collector", self.name.as_str());
        let name = |ending| format!("profiler_export_{ending}");
        for (result, windows) in [("sent", self.sent), ("refused", self.refused)] {
            let help = "Windows that a collector has answered.";
            out.counter(&name("windows_total"), help, &[collector, ("result", result)], windows);
        }
        for (reason, windows) in self.dropped() {
            let help = "Windows that a collector will never get.";
            out.counter(&name("dropped_windows_total"), help, &[collector, ("reason", reason)], windows);
        }
        let help = "Windows that the spool could not take, and that waited in memory.";
        out.counter(&name("unspooled_windows_total"), help, &[collector], self.unspooled);
        out.counter(&name("retries_total"), "Requests that were sent again.", &[collector], self.retries);
        let help = "Windows that wait for a collector.";
        out.gauge(&name("queued_windows"), help, &[collector], self.queued_windows);
        out.gauge(&name("queued_bytes"), "The size of the waiting windows.", &[collector], self.queued_bytes);
        let help = "When a collector last accepted a request; 0 if it never has.";
        let seconds = self.last_success_ns.unwrap_or_default() as f64 / 1e9;
        out.gauge(&name("last_success_timestamp_seconds"), help, &[collector], seconds);
    }
}
