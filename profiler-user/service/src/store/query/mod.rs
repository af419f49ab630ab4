//! The questions that the page and `profiler history` ask of an archive.

#[cfg(test)]
mod exact_tests;
mod functions;
mod graph;
mod grid;
mod history;
mod hour_batch;
mod labels;
mod leaves;
mod merged_tree;
#[cfg(test)]
mod namesake_tests;
mod newest;
mod segment_sums;
#[cfg(test)]
mod selection_tests;
mod summing;
#[cfg(test)]
mod tests;
mod timeline;
mod trouble;
#[cfg(test)]
mod wait_tests;
mod windows;

pub use history::Point;
pub use segment_sums::Direction;
