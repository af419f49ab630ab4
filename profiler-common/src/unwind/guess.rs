//! Code that no table covers. Its frame pointer may be its own, a distant caller's, or no frame pointer at all.

use super::step::AFTER_CALL;
use super::{Cursor, Machine, Site, Stop, Walker};
use crate::hash::mix;

/// A larger frame is not searched, and its frame pointer is not trusted.
const MAX_FRAME_WORDS: u64 = 64;

/// The slots in the kernel's cache of the rules that were found for such code.
pub const GUESS_SLOTS: usize = 1 << 14;

/// The generated code around an address, from a multiple of this size.
pub type CodeBlock = [u64; 4];

/// The key of a site in that cache. Generated code may be replaced, so there the key holds the code itself.
#[inline(always)]
pub fn guess_key(site: Site, read: impl FnOnce(u64) -> Option<CodeBlock>) -> u64 {
    let block =
        site.address().and_then(|address| read(address.0 - address.0 % size_of::<CodeBlock>() as u64));
    block.unwrap_or_default().into_iter().fold(site.0, mix)
}

/// Whether the frame pointer leads to the direct caller. If the record were that of a frame further up, this
/// frame's own return address would lie below it.
#[inline(always)]
pub fn owns_frame_record<W: Walker>(walker: &mut W, cursor: &Cursor) -> bool {
    if !cursor.is_near(cursor.fp) || cursor.fp.wrapping_sub(cursor.sp) > 8 * MAX_FRAME_WORDS {
        return false;
    }
    // The loop comes first, or the verifier would follow it once for each outcome of the checks below.
    for index in 0..MAX_FRAME_WORDS {
        let at = cursor.sp.wrapping_add(8 * index);
        if at >= cursor.fp {
            break;
        }
        if walker.holds_return_address(at) {
            return false;
        }
    }
    let Ok(recorded) = walker.word(cursor.fp.wrapping_add(8)) else { return false };
    if W::Machine::HAS_LINK_REGISTER && is_link_of_a_caller(walker, cursor, recorded) {
        return false;
    }
    follows_call(walker, recorded) != Some(false)
}

/// A function that has made no call may keep its return address in the link register alone. One that has made
/// a call has an address of its own there.
#[inline(always)]
fn is_link_of_a_caller(walker: &mut impl Walker, cursor: &Cursor, recorded: u64) -> bool {
    const LARGEST_FUNCTION: u64 = 1 << 20;
    let link = walker.registers().plain_address(cursor.extra);
    (cursor.is_sampled() || cursor.state & AFTER_CALL == 0)
        && link != walker.registers().plain_address(recorded)
        && link.abs_diff(cursor.ip) > LARGEST_FUNCTION
        && follows_call(walker, link) == Some(true)
}

/// Whether a word of the stack is known to point just after a call.
#[inline(always)]
pub fn holds_return_address(walker: &mut impl Walker, at: u64) -> bool {
    walker.word(at).is_ok_and(|word| follows_call(walker, word) == Some(true))
}

/// Whether a call comes before an address. `None` if the code there cannot be read.
#[inline(always)]
pub fn follows_call<W: Walker>(walker: &mut W, return_address: u64) -> Option<bool> {
    let address = walker.registers().plain_address(return_address);
    match walker.code_before(address) {
        Ok(code) => Some(W::Machine::ends_with_call(code)),
        Err(Stop::NotCode) => Some(false),
        Err(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Address;
    use crate::unwind::RuntimeId;

    #[test]
    fn new_code_at_an_old_address_has_another_key() {
        let key = |address, code| {
            guess_key(Site::generated(Address(address), RuntimeId::NONE), |_| Some([1, 2, 3, code]))
        };
        assert_eq!(key(0x1008, 4), key(0x1008, 4));
        assert_ne!(key(0x1008, 4), key(0x1008, 5));
        assert_ne!(key(0x1008, 4), key(0x1009, 4));
    }
}
