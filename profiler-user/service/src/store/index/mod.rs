//! The index: windows in a form that is quick to sum. It can always be built again from them.
//!
//! An index file is a row of segments. Each holds some windows over one tree of stacks, so a query handles
//! each stack once for the segment, and each sample as two numbers.

mod build;
mod format;
mod packed;
mod segment;

pub(super) use build::{Builder, sum_up};
pub(super) use format::{Key, Summary};
pub(super) use packed::Packed;
pub(super) use segment::{Group, Nodes, Segment};
