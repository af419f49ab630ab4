//! A finished profile, and what can be done to one without a kernel.

mod align;
mod blocklist;
mod builder;
mod call_tree;
mod compact;
pub mod demangle;
mod difference;
#[cfg(any(test, feature = "examples"))]
pub mod examples;
mod filtered;
mod frames;
mod gate;
mod glob;
mod hide;
mod identity;
mod label_table;
mod labels;
pub mod memory;
mod merge;
mod model;
mod notes;
mod places;
mod printable;
mod ranking;
mod size;
mod text;
pub mod timeline;
pub mod twins;
mod value_type;
mod values;
pub mod waits;

pub use align::{align, comparable_name, matching_shares};
pub use blocklist::Blocklist;
pub use builder::{Builder, MAX_DEPTH, MAX_FRAMES, MAX_ROWS, MAX_TEXT_BYTES};
pub(crate) use call_tree::{CallTree, symbol};
pub use call_tree::{Symbol, SymbolTree, TreeRow, TreeView, distinct_keys};
pub use filtered::FilteredSum;
pub use frames::{Definition, Frame, FrameTable};
pub use gate::{Judgement, Run, Verdict, judge};
pub(crate) use glob::COMM_BYTES;
pub use glob::{Glob, GlobToken};
pub use identity::{Origin, plain_name};
pub use label_table::{LabelTable, SOURCE_LABEL};
pub use merge::Merger;
pub use model::{
    BLOCKED, CodeKind, Function, Label, LabelValue, Line, Location, Mapping, Metadata, Profile, Runtime,
    Sample, TRUNCATED,
};
pub use notes::{CgroupLoad, Notes, Rate};
pub use places::{Place, Places, SelfAndTotal};
pub use printable::printable;
pub use size::Size;
pub(crate) use text::utf16_as_utf8;
pub use text::{decode_text, read_text};
pub use value_type::ValueType;
pub(crate) use values::{Rounding, add_values};
