//! Asking the kernel for the name of one of its addresses.

use std::sync::atomic::Ordering;

use profiler_support::sync::lock;

use super::mapped::SharedWords;
use super::programs::{NAME_ADDRESS, SharedPrograms};

pub struct SymbolPrinter {
    pub(super) programs: SharedPrograms,
    pub(super) answer: SharedWords,
}

impl SymbolPrinter {
    /// Returns what `printk` prints for `%pS`: `name+offset/size [module]`.
    pub fn print(&mut self, address: u64) -> Option<String> {
        let words = self.answer.words();
        words[0].store(0, Ordering::Relaxed);
        lock(&self.programs).run(NAME_ADDRESS, address).ok()?;
        let bytes = words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes());
        String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()
    }
}
