//! What the readers of text formats share.

mod counts;
mod lines;

pub(super) use counts::{Count, Counted, looks_like_count};
pub use lines::MAX_TEXT_FILE_BYTES;
pub(super) use lines::{Lines, MAX_LINE_BYTES, TextLine, quoted};
