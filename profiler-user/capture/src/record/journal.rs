//! Every tick by itself, for the outputs that keep times.

use profiler_common::record::Header;
pub use profiler_profiles::timeline::{Tick as Moment, TickLog as Journal};

/// When and where a tick was. Its stack is set as it is written.
pub fn moment(header: &Header) -> Moment {
    let &Header { time_ns, weight_ns, pid, tid, cpu, .. } = header;
    Moment { time_ns, weight: weight_ns, pid, tid, cpu, stack: 0 }
}
