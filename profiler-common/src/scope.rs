//! Which processes are profiled.

use bytemuck::{Pod, Zeroable};

/// Two bits for every possible PID, so that the table can never be full and no exit needs handling:
/// the fork that reuses a PID also rewrites its marks.
pub mod marks {
    /// The process is profiled.
    pub const PROFILED: u64 = 1;
    /// Its future children get both marks.
    pub const HEREDITARY: u64 = 2;
    pub const BOTH: u64 = PROFILED | HEREDITARY;

    const PID_LIMIT: u32 = 1 << 22;
    pub const WORDS: u32 = PID_LIMIT / 32;

    /// The index of a PID's word, and the shift of its marks there.
    #[inline(always)]
    pub const fn position(pid: u32) -> (u32, u32) {
        (pid / 32, pid % 32 * 2)
    }
}

/// A task's name as the kernel keeps it: up to 15 bytes, then zeros.
pub type Comm = [u8; 16];

/// A glob over process names, as an automaton with one bit for each matched prefix of the pattern.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CommPattern {
    /// For each byte, the states that it enters from the state before.
    pub enters: [u16; 256],
    /// For each byte, the states that it stays in.
    pub stays: [u16; 256],
    pub accepting: u16,
}

impl CommPattern {
    #[inline(always)]
    pub fn matches(&self, comm: &Comm) -> bool {
        let mut states = 1u16;
        for &byte in comm {
            if byte == 0 {
                break;
            }
            states = (states << 1) & self.enters[byte as usize] | states & self.stays[byte as usize];
        }
        states & self.accepting != 0
    }
}
