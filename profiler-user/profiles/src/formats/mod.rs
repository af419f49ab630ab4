//! File formats.

pub mod comments;
mod dtrace;
mod fold;
mod folded;
mod format;
pub mod html;
mod input;
mod limits;
mod options;
pub mod perf_data;
mod perf_script;
mod pprof;
pub mod quantity;
pub mod spall;
mod stacks;
mod svg;
mod text;

pub use fold::FoldOptions;
pub use format::{Format, Style};
pub use input::{Input, InputKind, UnmarkedUtf16, read_pprof};
pub use options::ReadOptions;
pub use pprof::{MAX_PPROF_BYTES, PprofWriter};
pub use svg::FlameGraphOptions;
pub use text::MAX_TEXT_FILE_BYTES;
