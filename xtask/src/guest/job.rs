//! What a guest is asked to do.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub struct Job {
    /// Run by bash, as root.
    pub script: String,
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, OsString)>,
    pub timeout: Duration,
}
