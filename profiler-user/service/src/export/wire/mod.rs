//! Carries messages to a server, over HTTP or gRPC.

mod address;
mod call;
mod credentials;
#[cfg(test)]
mod tests;
mod tls;
mod transport;
mod trust;
mod verdict;

pub use address::Address;
pub use call::{Call, Framing};
pub use credentials::{Credentials, parse_header};
pub use tls::TlsFiles;
pub use transport::Transport;
pub use verdict::Verdict;
