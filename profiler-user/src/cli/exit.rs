//! The exit statuses that all commands share.

use std::fmt;

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
/// With a COMMAND, whose own status may well be 1, a failure of ours is what it is for `env`.
pub const FAILED_AROUND_COMMAND: u8 = 125;

/// A mistake on the command line that its parser cannot see. It ends the program with [`WRONG_USAGE`].
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl fmt::Display for WrongUsage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (see --help)", self.0)
    }
}

impl std::error::Error for WrongUsage {}
