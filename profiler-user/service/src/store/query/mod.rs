//! The questions that the page and `profiler history` ask of an archive.

mod graph;
mod grid;
mod history;
mod hour_batch;
mod labels;
mod leaves;
mod merged_tree;
#[cfg(test)]
mod namesake_tests;
mod segment_sums;
#[cfg(test)]
mod tests;
mod timeline;
mod trouble;
mod windows;

pub use history::Point;
