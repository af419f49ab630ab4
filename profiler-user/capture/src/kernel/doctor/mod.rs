//! What this kernel and these privileges allow, and the fix for each thing that is missing.

mod checks;
mod choice;
mod diagnosis;
mod facts;
mod finding;
mod loading;
mod naming;
mod refusals;
mod release;

pub use choice::{PerfPlan, Plan, Request, SamplerChoice};
pub use diagnosis::diagnose;
pub use facts::Facts;
pub use finding::{Finding, Topic, Verdict};
pub use refusals::{explain, explain_perf};

#[cfg(test)]
mod tests;
