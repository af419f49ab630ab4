//! The interpreted functions that one stack has had so far.

use bytemuck::{Pod, Zeroable};

use super::CodeId;

const SLOTS: usize = 8;

/// A deep stack is mostly a few functions that call each other. A frame keeps its function alive, so within one
/// stack an address is enough to know it by.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RecentCodes {
    addresses: [u64; SLOTS],
    codes: [CodeId; SLOTS],
    added: u64,
}

impl RecentCodes {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.addresses = [0; SLOTS];
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<CodeId> {
        self.addresses.iter().zip(&self.codes).find(|&(&known, _)| known == address).map(|(_, &code)| code)
    }

    /// It takes the oldest one's place.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, code: CodeId) {
        let slot = self.added as usize % SLOTS;
        (self.addresses[slot], self.codes[slot]) = (address, code);
        self.added = self.added.wrapping_add(1);
    }
}
