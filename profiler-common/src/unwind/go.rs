//! The frames of Go's runtime whose callers are not found as a compiler's are.

use super::rule::GO_SWITCH;
use super::step::{AFTER_CALL, AFTER_RECORD, GUESSED, SAMPLED};
use super::{Cursor, Machine, Rule, Stop, Walker};

// Offsets in a goroutine's descriptor, `g`, which are the same in every version.
const G_STACK_END: u64 = 8;
pub const G_M: u64 = 48;
const G_SAVED_SP: u64 = 56;
const G_SAVED_PC: u64 = 64;
const G_SELF: u64 = 72;

/// All in bytes. `curg` is the offset of the running goroutine in a thread's descriptor, `m`. `depth` is how far the
/// function has lowered the stack pointer before any switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// `morestack` has saved its caller's registers in `g`. On arm64 the link register is at the offset `link`.
    Growth { curg: u64, link: u64 },
    /// `systemstack` has saved its own stack pointer in `g`.
    SystemStack { curg: u64, depth: u64 },
    /// `asmcgocall` has put `g` at the offset `slot` on the new stack, beside the distance of its frame from the end of the old one.
    CallOfC { slot: u64, depth: u64 },
    /// On arm64, a signal handler has faked a call to this function, and has pushed the old link register.
    Injected { depth: u64 },
}

// From the low end: the number of the rule (8 bits), the variant (8), and two fields (16 each).
const VARIANT_SHIFT: u32 = 8;
const FIRST_SHIFT: u32 = 16;
const SECOND_SHIFT: u32 = 32;
const MAX_FIELD: u64 = 0xffff;

impl Switch {
    pub const fn rule(self) -> Rule {
        let (variant, first, second) = match self {
            Self::Growth { curg, link } => (0, curg, link),
            Self::SystemStack { curg, depth } => (1, curg, depth),
            Self::CallOfC { slot, depth } => (2, slot, depth),
            Self::Injected { depth } => (3, 0, depth),
        };
        if first > MAX_FIELD || second > MAX_FIELD {
            return Rule::UNSUPPORTED;
        }
        Rule(GO_SWITCH | variant << VARIANT_SHIFT | first << FIRST_SHIFT | second << SECOND_SHIFT)
    }

    #[inline(always)]
    pub const fn of(rule: Rule) -> Option<Self> {
        if !rule.is_go_switch() {
            return None;
        }
        let (first, second) = (rule.0 >> FIRST_SHIFT & MAX_FIELD, rule.0 >> SECOND_SHIFT & MAX_FIELD);
        Some(match (rule.0 >> VARIANT_SHIFT) as u8 {
            0 => Self::Growth { curg: first, link: second },
            1 => Self::SystemStack { curg: first, depth: second },
            2 => Self::CallOfC { slot: first, depth: second },
            _ => Self::Injected { depth: second },
        })
    }

    /// The caller's frame. Its frame pointer is left unknown, since a Go frame is found by its stack pointer.
    #[inline(always)]
    fn caller<W: Walker>(self, walker: &mut W, cursor: &Cursor) -> Result<Cursor, Stop> {
        let has_link = W::Machine::HAS_LINK_REGISTER;
        let (sp, depth) = match self {
            Self::Growth { curg, link } => {
                let goroutine = running_goroutine(walker, curg)?;
                let (sp, ip) =
                    (member(walker, goroutine, G_SAVED_SP)?, member(walker, goroutine, G_SAVED_PC)?);
                if !has_link {
                    return Ok(Cursor::caller(ip, sp, 0));
                }
                // The caller is about to make the call, as far as its link register goes.
                let extra = member(walker, goroutine, link)?;
                return Ok(Cursor { ip: ip.wrapping_sub(4), sp, fp: 0, extra, state: 0 });
            }
            Self::SystemStack { curg, depth } => {
                let goroutine = running_goroutine(walker, curg)?;
                (member(walker, goroutine, G_SAVED_SP)?, depth)
            }
            _ if has_link && cursor.state & AFTER_RECORD != 0 => return Err(Stop::NoRule),
            Self::CallOfC { slot, depth } => (stack_before_c(walker, cursor.sp.wrapping_add(slot))?, depth),
            Self::Injected { depth } => return interrupted(walker, cursor, depth),
        };
        // On arm64 a frame has the return address at its low end.
        let (ip, size) =
            if has_link { (walker.word(sp)?, depth) } else { (member(walker, sp, depth)?, depth + 8) };
        Ok(Cursor {
            state: AFTER_CALL | cursor.state & GUESSED,
            ..Cursor::caller(ip, sp.wrapping_add(size), 0)
        })
    }
}

#[inline(always)]
pub fn follow_switch(walker: &mut impl Walker, rule: Rule, cursor: &mut Cursor) -> Result<(), Stop> {
    *cursor = Switch::of(rule).ok_or(Stop::UnsupportedRule)?.caller(walker, cursor)?;
    Ok(())
}

#[inline(always)]
fn member(walker: &mut impl Walker, structure: u64, offset: u64) -> Result<u64, Stop> {
    walker.word(structure.wrapping_add(offset))
}

/// Go keeps the current `g` in a register. That is the thread's own here, or its signal handler's. C code may have put
/// anything there, so the result is checked.
#[inline(always)]
fn running_goroutine<W: Walker>(walker: &mut W, curg: u64) -> Result<u64, Stop> {
    let current = walker.registers().register(if W::Machine::HAS_LINK_REGISTER { 28 } else { 14 });
    let thread = member(walker, current, G_M)?;
    let goroutine = member(walker, thread, curg)?;
    if member(walker, goroutine, G_M)? != thread || member(walker, goroutine, G_SELF)? != goroutine {
        return Err(Stop::NoRule);
    }
    Ok(goroutine)
}

#[inline(always)]
fn stack_before_c<W: Walker>(walker: &mut W, slot: u64) -> Result<u64, Stop> {
    let goroutine = walker.word(slot)?;
    let place = walker.word(slot.wrapping_add_signed(if W::Machine::HAS_LINK_REGISTER { 8 } else { -8 }))?;
    // If it was on the thread's own stack already, it has saved just the stack pointer.
    if goroutine == 0 {
        return Ok(place);
    }
    Ok(member(walker, goroutine, G_STACK_END)?.wrapping_sub(place))
}

#[inline(always)]
fn interrupted(walker: &mut impl Walker, cursor: &Cursor, depth: u64) -> Result<Cursor, Stop> {
    /// The link register takes this much, so that the stack stays aligned.
    const PUSHED_BYTES: u64 = 16;
    if depth == 0 && cursor.state & (AFTER_CALL | SAMPLED) == AFTER_CALL {
        return Err(Stop::UnsupportedRule);
    }
    let ip = if depth == 0 { cursor.extra } else { walker.word(cursor.sp)? };
    let extra = member(walker, cursor.sp, depth)?;
    Ok(Cursor {
        ip,
        sp: cursor.sp.wrapping_add(depth + PUSHED_BYTES),
        fp: 0,
        extra,
        state: cursor.state & GUESSED,
    })
}

#[cfg(test)]
mod tests;
