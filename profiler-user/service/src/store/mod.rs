//! Windows on disk: their layout and retention, their index, and queries over it.

mod archive;
mod budget;
mod cache;
mod claim;
mod coverage;
mod deadline;
mod entry;
mod hours;
mod index;
mod indexer;
mod inventory;
mod latest;
mod layout;
mod order;
mod privacy;
mod query;
mod recent;
mod saved;
mod slots;
mod source;
#[cfg(test)]
pub(crate) mod tests;
mod writer;

pub use archive::{Archive, Filter, Selection};
pub use budget::{QueryBudget, Reservation, is_over_budget};
pub use deadline::Deadline;
pub use entry::Reader;
pub use indexer::lower_priority;
pub use layout::{ALL_TIME, is_store, list, store_of, stores_in};
pub use query::{Direction, Point};
pub use recent::Recent;
pub use source::{Files, Source};
pub use writer::{Counts, Retention, Store};
