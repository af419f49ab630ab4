//! The exit statuses that all commands share.

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
/// With a COMMAND, whose own status may well be 1, a failure of ours is what it is for `env`.
pub const FAILED_AROUND_COMMAND: u8 = 125;
