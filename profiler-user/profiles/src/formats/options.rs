//! What a user can choose about reading a file.

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// Multiplies every value.
    pub scale: f64,
    /// The event to read from `perf script` text; by default, the first.
    pub event: Option<String>,
    /// Whether DTrace's callers keep their `+0x…`.
    pub keeps_offsets: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { scale: 1.0, event: None, keeps_offsets: false }
    }
}
