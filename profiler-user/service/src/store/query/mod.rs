//! The questions that the page and `profiler history` ask of an archive.

mod addend;
mod feed;
mod graph;
mod grid;
mod history;
mod labels;
mod leaves;
mod sums;
#[cfg(test)]
mod tests;
mod timeline;
mod windows;

pub use history::Point;
