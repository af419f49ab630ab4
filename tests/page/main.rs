//! The store, the server and the page.

mod access;
mod browser;
mod memory;
mod privacy;
mod released;
mod retention;
mod server;
mod service;
mod source;
