//! Asking the kernel for the name of one of its addresses.

use std::sync::atomic::Ordering;

use aya::programs::ProgramFd;

use super::mapped::SharedWords;
use super::sys::run_once;

pub struct SymbolPrinter {
    pub(super) program: ProgramFd,
    pub(super) answer: SharedWords,
}

impl SymbolPrinter {
    /// In the form of `%pS`.
    pub fn print(&mut self, address: u64) -> Option<String> {
        let words = self.answer.words();
        words[0].store(0, Ordering::Relaxed);
        run_once(&self.program, address).ok()?;
        let bytes = words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes());
        String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()
    }
}
