//! Leaving a frame that one rule cannot describe: its CFA is in an unusual register, or is an expression.
//!
//! Such code has a table for each column of its call frame information. These tables are built only when a stack needs
//! them, and so other frames pay nothing for the registers that the cursor does not track.

use super::guess::follows_call;
use super::step::{AFTER_CALL, AFTER_RECORD, GUESSED};
use super::{Column, Cursor, Expression, Machine, Rule, Site, Stop, Walker};

/// How far towards the leaf the search for a register's value goes.
const MAX_CALLEES: usize = 16;

/// Moves the cursor on from a frame that has not been pushed yet. After a failure it is unchanged.
#[inline(always)]
pub fn follow_columns<W: Walker>(walker: &mut W, site: Site, cursor: &mut Cursor) -> Result<(), Stop> {
    let cfa = walker.evaluate(site, Column::CFA, cursor, 0)?;
    let return_address = walker.evaluate(site, Column::RETURN_ADDRESS, cursor, cfa)?;
    let ip = walker.registers().plain_address(return_address);
    let sp = walker.evaluate(site, W::Machine::SP, cursor, cfa)?;
    let fp = unless_lost(walker.evaluate(site, W::Machine::FP, cursor, cfa))?;
    let mut extra = 0;
    if !W::Machine::HAS_LINK_REGISTER {
        extra = unless_lost(walker.evaluate(site, W::Machine::EXTRA, cursor, cfa))?;
    }
    if ip == 0 || (ip, sp) == (cursor.ip, cursor.sp) {
        return Err(Stop::NotCode);
    }
    // A callee may have changed a register without a record of that.
    if !cursor.is_sampled() && follows_call(walker, ip) == Some(false) {
        return Err(Stop::NotCode);
    }
    *cursor = Cursor { ip, sp, fp, extra, state: AFTER_CALL | cursor.state & GUESSED };
    Ok(())
}

/// A lost register matters only if a caller's rule needs it, and reading at 0 then fails.
#[inline(always)]
fn unless_lost(value: Result<u64, Stop>) -> Result<u64, Stop> {
    if value == Err(Stop::NeedsCopy) { value } else { Ok(value.unwrap_or(0)) }
}

/// What one column gives for the caller of the cursor's frame.
#[inline(always)]
pub fn evaluate<W: Walker>(
    walker: &mut W,
    site: Site,
    column: Column,
    cursor: &Cursor,
    cfa: u64,
) -> Result<u64, Stop> {
    let expression = match walker.column(site, column)? {
        Rule::NONE if column == W::Machine::SP => return Ok(cfa),
        Rule::NONE => Expression::new(column, 0),
        rule => Expression::of(rule).ok_or(Stop::UnsupportedRule)?,
    };
    let mut value = match expression.base {
        Column::CFA if column != Column::CFA => cfa,
        register => register_value(walker, cursor, register)?,
    };
    if expression.scale != 0 {
        if !cursor.is_sampled() || expression.index == W::Machine::SP {
            return Err(Stop::UnsupportedRule);
        }
        let index = walker.registers().register(expression.index.0);
        value = value.wrapping_add(index.wrapping_mul(expression.scale.into()));
    }
    let [offset, first, second] = expression.constants;
    value = value.wrapping_add_signed(offset);
    if expression.loads > 0 {
        value = walker.word(value)?.wrapping_add_signed(first);
    }
    if expression.loads > 1 {
        value = walker.word(value)?.wrapping_add_signed(second);
    }
    Ok(value)
}

#[inline(always)]
fn register_value<W: Walker>(walker: &mut W, cursor: &Cursor, register: Column) -> Result<u64, Stop> {
    if register == W::Machine::SP {
        let is_unsure = W::Machine::HAS_LINK_REGISTER && cursor.state & AFTER_RECORD != 0;
        if is_unsure { Err(Stop::NoRule) } else { Ok(cursor.sp) }
    } else if register == W::Machine::FP {
        Ok(cursor.fp)
    } else if register == W::Machine::EXTRA {
        Ok(cursor.extra)
    } else if register.0 < W::Machine::REGISTERS {
        saved_by_callee(walker, cursor, register)
    } else {
        Err(Stop::UnsupportedRule)
    }
}

/// The nearest callee that has saved a register holds this frame's value. If none has, it is still in the register.
#[inline(always)]
fn saved_by_callee<W: Walker>(walker: &mut W, cursor: &Cursor, register: Column) -> Result<u64, Stop> {
    let whole = |low_half: u32| cursor.sp.wrapping_sub((cursor.sp as u32).wrapping_sub(low_half).into());
    let mut cfa = cursor.sp;
    for level in 0..MAX_CALLEES {
        let Some((site, sp)) = walker.callee(level) else {
            return Ok(walker.registers().register(register.0));
        };
        match walker.column(site, register)? {
            Rule::NONE => cfa = whole(sp),
            Rule::SIGNAL => {
                return walker.word(whole(sp).wrapping_add(W::Machine::place_in_signal_frame(register)));
            }
            rule => {
                let Some(Expression {
                    base: Column::CFA, scale: 0, loads: 1, constants: [offset, 0, _], ..
                }) = Expression::of(rule)
                else {
                    break;
                };
                return walker.word(cfa.wrapping_add_signed(offset));
            }
        }
    }
    Err(Stop::UnsupportedRule)
}
