//! Windows reach real and simulated collectors.

mod failures;
mod holding;
mod memory;
mod otlp;
mod series;
mod shipping;
mod spool;
mod waits;

use profiler_tests::servers;
