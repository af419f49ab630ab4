//! Finishing a Go stack from perf's call chain. Go's runtime leaves a goroutine's stack for its thread's own, in
//! `systemstack`, and a copy holds only one of them. But all Go code keeps frame pointers, which lead back.

use profiler_code::unwind::{AddressSpace, UserStack};
use profiler_common::unwind::{Rule, Stop};

use super::Locator;
use crate::pipeline::input::CallChainEntry;

impl Locator<'_> {
    pub fn finish_go_stack(&mut self, chain: &[CallChainEntry], stack: &mut UserStack) {
        let Some((&last, callees)) = stack.sites.split_last() else { return };
        // In a recursion, nothing says which of the chain's frames is the last one of the copy.
        if stack.stop != Stop::CopyEnded || !self.binaries.is_go(last) || callees.contains(&last) {
            return;
        }
        let mut is_past_copy = false;
        for &entry in chain {
            let CallChainEntry::BesideCopy(address) = entry else { continue };
            let Ok(site) = self.site(address) else { return };
            if !is_past_copy {
                is_past_copy = site == last;
                continue;
            }
            if !self.binaries.is_go(site) {
                return;
            }
            stack.sites.push(site);
            stack.stack_pointers.push(0);
            if self.rule(site) == Rule::ENTRY {
                stack.stop = Stop::Entry;
                return;
            }
        }
    }
}
