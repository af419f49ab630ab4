//! The HTTP server: health, metrics, profiles on demand, and the page.

mod access;
mod api;
mod body;
mod config;
mod connections;
mod download;
mod lines;
mod metrics;
mod peer;
mod reply;
mod routes;
mod server;
#[cfg(test)]
mod tests;

pub use access::{Access, Audience};
pub use config::{Recorder, ServerConfig};
pub use metrics::Metrics;
pub use server::Server;
