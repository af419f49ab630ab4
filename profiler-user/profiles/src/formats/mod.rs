//! File formats.

pub mod chrome;
pub mod comments;
mod dtrace;
pub mod firefox;
mod fold;
mod folded;
mod format;
pub mod html;
mod input;
mod limits;
mod llvm;
mod options;
pub mod perf_data;
mod perf_script;
mod pprof;
pub mod quantity;
mod refusal;
pub mod spall;
mod spans;
mod stacks;
mod svg;
mod text;

pub use fold::FoldOptions;
pub use format::{Format, Style};
pub use input::{Input, InputKind, UnmarkedUtf16, read_pprof};
pub use options::ReadOptions;
pub use pprof::{MAX_PPROF_BYTES, PprofWriter};
pub use refusal::is_refusal;
pub use svg::FlameGraphOptions;
pub use text::MAX_TEXT_FILE_BYTES;
