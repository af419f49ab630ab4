//! A function's source with the time of each line, for `annotate` and for the page.

mod excerpt;
mod files;
mod listing;
#[cfg(test)]
mod tests;

pub use files::{SourceAccess, SourceFiles};
pub use listing::{FunctionLines, Listing, SourceLine};
