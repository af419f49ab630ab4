//! What a lasting recording does with its windows. A module imports only those above it.

pub mod store;

pub mod export;

pub mod web;
