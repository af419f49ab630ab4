//! Prometheus's text format.

use std::fmt::{Display, Write};
use std::fs;

use indexmap::IndexMap;
use rustix::time::{ClockId, clock_gettime};

/// Series may come in any order: those of one name are kept together.
#[derive(Default)]
pub struct Metrics {
    families: IndexMap<String, String>,
}

impl Metrics {
    /// Its name ends in `_total`.
    pub fn counter(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: impl Display) {
        self.add("counter", name, help, labels, value);
    }

    pub fn gauge(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: impl Display) {
        self.add("gauge", name, help, labels, value);
    }

    fn add(&mut self, kind: &str, name: &str, help: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('\n', r"\n");
        let family = (self.families.entry(name.into()))
            .or_insert_with(|| format!("# HELP {name} {}\n# TYPE {name} {kind}\n", escape(help)));
        let pair = |(key, value): &(&str, &str)| format!("{key}=\"{}\"", escape(value).replace('"', "\\\""));
        let labels = labels.iter().map(pair).collect::<Vec<_>>().join(",");
        _ = match labels.as_str() {
            "" => writeln!(family, "{name} {value}"),
            _ => writeln!(family, "{name}{{{labels}}} {value}"),
        };
    }

    /// Under the names that every Prometheus client gives them.
    pub(super) fn add_process(&mut self) {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let seconds = cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9;
        self.counter("process_cpu_seconds_total", "CPU time of the profiler's own threads.", &[], seconds);
        let bytes = profiler_support::memory::resident_bytes();
        self.gauge("process_resident_memory_bytes", "Resident memory of the profiler.", &[], bytes);
        if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
            self.gauge("process_open_fds", "Open file descriptors.", &[], descriptors.count());
        }
        self.gauge("profiler_build_info", "Always 1.", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    }

    pub fn into_text(self) -> String {
        self.families.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_stays_together_and_values_stay_text() {
        let mut metrics = Metrics::default();
        metrics.counter("a_total", "A.", &[("k", "x\"\\\n"), ("l", "")], 1);
        metrics.gauge("b", "B.", &[], 0.5);
        metrics.counter("a_total", "A.", &[("k", "y")], u64::MAX);
        let expected = "# HELP a_total A.\n# TYPE a_total counter\na_total{k=\"x\\\"\\\\\\n\",l=\"\"} 1\n\
                        a_total{k=\"y\"} 18446744073709551615\n# HELP b B.\n# TYPE b gauge\nb 0.5\n";
        assert_eq!(metrics.into_text(), expected);
    }
}
