//! Windows reach real and simulated collectors.

mod failures;
mod holding;
mod otlp;
mod series;
mod servers;
mod shipping;
mod spool;
