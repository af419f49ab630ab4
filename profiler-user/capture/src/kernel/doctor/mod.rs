//! What this kernel and these privileges allow, and the fix for each thing that is missing.

mod checks;
mod facts;
mod finding;
mod loading;
mod naming;
mod release;

pub use checks::examine;
pub use facts::Facts;
pub use finding::{Finding, Topic, Verdict};
pub use loading::{explain, try_loading};
pub use naming::try_naming;

#[cfg(test)]
mod tests;
