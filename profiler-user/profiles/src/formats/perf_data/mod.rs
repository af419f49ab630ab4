//! `perf.data`, as records. It holds addresses and no names: the capture crate turns one into the other.

mod addresses;
mod encode;
mod facts;
mod layout;
mod order;
mod plan;
mod records;
mod stream;
mod write;

pub use addresses::{KernelImage, Resolvable};
pub use facts::{Event, Facts};
pub use layout::{context, is_perf_data};
pub use records::{EmbeddedSymbol, FileIdentity, Map, Record, Sample, parse as parse_record};
pub use stream::read;
pub use write::write;
