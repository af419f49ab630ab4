//! What a lasting recording does with its windows. A module imports only those above it.

mod encoded;

pub mod store;

pub mod source;

pub mod export;

pub mod web;

pub mod windows;
