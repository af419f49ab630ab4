//! The rule of a frame that no table covers and whose frame pointer is in doubt, read from its code at the sample.

use profiler_common::record::STACK_PAGE_BYTES;
use profiler_common::unwind::guess::follows_call;
use profiler_common::unwind::{Cursor, Machine, Rule, Stop, Walker};

use super::code::{Code, CodeReader};
use super::x86_64::infer::{Lookahead, look_ahead};

pub fn read_x86_64(code: &mut CodeReader, cursor: &Cursor) -> Lookahead {
    look_ahead(code, cursor.ip)
}

/// Instructions have one size here, so a window of code is as safe to read as a path.
pub fn read_arm64(code: &mut CodeReader, cursor: &Cursor) -> Lookahead {
    let at = cursor.address();
    let (address, bytes) = code.pages_around(at);
    let code = Code { bytes: &bytes, address, entry_point: 0 };
    let spans = super::arm64::infer::rules(&code, code.addresses(), at..at.saturating_add(1));
    Lookahead { rule: spans.first().map(|&(_, rule)| rule), uses_fp: false }
}

/// What was read counts only if it agrees with the stack. Otherwise the result is [`Rule::NONE`]. It is `None` if the
/// copy of the stack is too short to tell.
pub fn checked<W: Walker>(walker: &mut W, cursor: &Cursor, read: &Lookahead) -> Option<Rule> {
    let mut caller = *cursor;
    match read.rule.map(|rule| W::Machine::follow_rule(walker, &mut caller, rule)) {
        Some(Err(Stop::CopyEnded)) if !read.uses_fp => return None,
        // An interpreter may return to code that has no call before it.
        Some(Ok(()))
            if caller.sp == cursor.fp.wrapping_add(16) && has_record(walker, cursor, Some(caller.fp)) =>
        {
            return Some(Rule::OWN_RECORD);
        }
        Some(Ok(())) if caller.sp >= cursor.sp && follows_call(walker, caller.ip) == Some(true) => {
            return read.rule;
        }
        _ => {}
    }
    let is_just_beyond = cursor.fp.wrapping_sub(cursor.sp) < STACK_PAGE_BYTES as u64;
    if is_just_beyond && walker.word(cursor.fp.wrapping_add(8)) == Err(Stop::CopyEnded) {
        return None;
    }
    Some(if read.uses_fp && has_record(walker, cursor, None) { Rule::OWN_RECORD } else { Rule::NONE })
}

/// Whether the frame pointer is at a word, the expected one if any, and then an address of code.
fn has_record<W: Walker>(walker: &mut W, cursor: &Cursor, expected: Option<u64>) -> bool {
    let (Ok(saved_fp), Ok(address)) = (walker.word(cursor.fp), walker.word(cursor.fp.wrapping_add(8))) else {
        return false;
    };
    let address = walker.registers().plain_address(address);
    cursor.is_near(cursor.fp) && expected.is_none_or(|fp| fp == saved_fp) && walker.site(address).is_ok()
}
