//! From one frame to its caller.

use bytemuck::{Pod, Zeroable};

use super::{Column, Rule, RuntimeId, Site};

/// Why a user stack ends where it does.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Stop {
    /// It reached its thread's entry.
    Entry,
    /// A kernel thread has no user stack.
    KernelThread,
    /// Inside `exec` or `exit` there is no user memory to read.
    NoUserMemory,
    /// The kernel does not know this code yet, so user space goes on from a copy of the stack.
    NeedsCopy,
    TooDeep,
    /// Code with neither unwind information nor a frame pointer.
    NoRule,
    UnsupportedRule,
    UnreadableStack,
    /// A return address that is not in executable memory.
    NotCode,
    /// The caller's frame lies beyond the copied part of the stack.
    CopyEnded,
    /// The mapped file could not be opened or read.
    NoFile,
    /// 32-bit code is not unwound.
    Compat,
    /// The profile holds as many different stacks as it may.
    ProfileFull,
}

impl Stop {
    pub const ALL: [Self; 13] = [
        Self::Entry,
        Self::KernelThread,
        Self::NoUserMemory,
        Self::NeedsCopy,
        Self::TooDeep,
        Self::NoRule,
        Self::UnsupportedRule,
        Self::UnreadableStack,
        Self::NotCode,
        Self::CopyEnded,
        Self::NoFile,
        Self::Compat,
        Self::ProfileFull,
    ];

    /// Whether callers are missing from the stack.
    pub const fn truncates(self) -> bool {
        !matches!(self, Self::Entry | Self::KernelThread | Self::NoUserMemory)
    }
}

/// A thread's user registers, and with them all that differs between processors.
pub trait Machine: Pod {
    /// The columns of the registers that a [`Cursor`] holds.
    const SP: Column;
    const FP: Column;
    const EXTRA: Column;
    /// How many general registers there are.
    const REGISTERS: u8;
    const HAS_LINK_REGISTER: bool;

    /// Whether these 8 bytes of code, read as a little-endian word, end with a call.
    fn ends_with_call(code: u64) -> bool;
    /// Where a signal frame keeps a register, as a distance from its stack pointer.
    fn place_in_signal_frame(register: Column) -> u64;

    fn sampled_frame(&self) -> Cursor;
    fn is_in_exec(&self) -> bool;
    /// A general register other than the stack pointer, by its DWARF number.
    fn register(&self, number: u8) -> u64;

    /// Without the signature that some processors put in its high bits.
    #[inline(always)]
    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }

    fn follow_rule(
        walker: &mut impl Walker<Machine = Self>,
        cursor: &mut Cursor,
        rule: Rule,
    ) -> Result<(), Stop>;
    fn leave_signal_frame(walker: &mut impl Walker<Machine = Self>, cursor: &mut Cursor) -> Result<(), Stop>;
}

/// The frame that is being unwound.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Cursor {
    pub ip: u64,
    pub sp: u64,
    /// 0 if it is unknown, like the next.
    pub fp: u64,
    /// rbx on x86-64, and the link register on arm64.
    pub extra: u64,
    pub(super) state: u64,
}

/// `ip` follows a call, which may be the last instruction of its function.
pub(super) const AFTER_CALL: u64 = 1;
/// This is the sampled frame, so all of its registers are known.
pub(super) const SAMPLED: u64 = 2;
/// On the way here a frame was left with no table to vouch for the result.
pub(super) const GUESSED: u64 = 4;
const COMPAT: u64 = 8;
/// The child of a `clone` that gave it a stack of its own, with no caller on it yet.
const NEWBORN: u64 = 16;
/// The callee was left by its frame record. On arm64 that may lie anywhere in a frame, so `sp` may be too low.
pub(super) const AFTER_RECORD: u64 = 32;
/// A runtime has moved this frame off the thread's stack, and says what the other fields mean.
const OFF_STACK: u64 = 1 << 16;

/// `clone3`'s arguments lie in its caller's frame, which a child that keeps the stack has this close by.
pub(super) const CLONE_ARGUMENTS_REACH: u64 = 1 << 16;

impl Cursor {
    /// The frame that a return address leads to.
    #[inline(always)]
    pub fn caller(ip: u64, sp: u64, fp: u64) -> Self {
        Self { ip, sp, fp, extra: 0, state: AFTER_CALL }
    }

    /// The caller, from what the frame record at the frame pointer holds.
    #[inline(always)]
    pub fn above_record(&self, ip: u64, fp: u64) -> Self {
        let state = AFTER_CALL | AFTER_RECORD | self.state & GUESSED;
        Self { ip, sp: self.fp.wrapping_add(16), fp, extra: 0, state }
    }

    #[inline(always)]
    pub(super) fn sampled_state(is_after_call: bool, is_32_bit: bool, is_newborn: bool) -> u64 {
        SAMPLED
            | (u64::from(is_after_call) * AFTER_CALL)
            | (u64::from(is_32_bit) * COMPAT)
            | (u64::from(is_newborn) * NEWBORN)
    }

    /// The frame that a signal interrupted, from the places of its registers.
    #[inline(always)]
    pub(super) fn interrupted(walker: &mut impl Walker, [ip, sp, fp, extra]: [u64; 4]) -> Result<Self, Stop> {
        let (fp, extra) = (walker.word(fp)?, walker.word(extra)?);
        Ok(Self { sp: walker.word(sp)?, ip: walker.word(ip)?, fp, extra, state: 0 })
    }

    /// An address inside the instruction that this frame is executing.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.ip.wrapping_sub(self.state & AFTER_CALL)
    }

    /// Like [`Self::caller`], for a frame that its runtime keeps elsewhere, such as one of a virtual thread.
    #[inline(always)]
    pub fn off_stack(ip: u64, sp: u64, fp: u64, extra: u64) -> Self {
        Self { ip, sp, fp, extra, state: AFTER_CALL | OFF_STACK }
    }

    #[inline(always)]
    pub fn is_off_stack(&self) -> bool {
        self.state & OFF_STACK != 0
    }

    /// Whether the thread's registers are this frame's.
    #[inline(always)]
    pub fn is_sampled(&self) -> bool {
        self.state & SAMPLED != 0
    }

    /// If not, the sample or a signal has interrupted it, and its frame may be half built.
    #[inline(always)]
    pub fn is_after_call(&self) -> bool {
        self.state & AFTER_CALL != 0
    }

    /// Whether it is an ordinary caller, which waits on the thread's stack for a call to return.
    #[inline(always)]
    pub fn is_waiting_on_stack(&self) -> bool {
        self.state & (AFTER_CALL | SAMPLED | OFF_STACK) == AFTER_CALL
    }

    /// Whether an address could be in this frame.
    #[inline(always)]
    pub fn is_near(&self, address: u64) -> bool {
        const LARGEST_FRAME: u64 = 16 << 20;
        address.wrapping_sub(self.sp) <= LARGEST_FRAME && address.is_multiple_of(8)
    }

    /// Why the stack ends, if a rule finds 0 as the return address.
    #[inline(always)]
    pub(super) fn stop_at_zero(&self) -> Stop {
        if self.state & GUESSED == 0 { Stop::Entry } else { Stop::NoRule }
    }
}

/// One sampled thread, as the kernel or user space can see it.
pub trait Walker: Sized {
    type Machine: Machine;

    fn registers(&self) -> &Self::Machine;
    fn word(&mut self, at: u64) -> Result<u64, Stop>;
    fn site(&mut self, address: u64) -> Result<Site, Stop>;
    fn rule(&mut self, site: Site) -> Result<Rule, Stop>;
    fn push(&mut self, site: Site) -> Result<(), Stop>;

    /// The rule at a site in the table of one column. [`Rule::NONE`] says that the register is unchanged.
    fn column(&mut self, site: Site, column: Column) -> Result<Rule, Stop>;
    /// The site of a frame that has been pushed, and the low half of its stack pointer. The latest is at level 0.
    fn callee(&mut self, level: usize) -> Option<(Site, u32)>;
    /// The 8 bytes before an address. [`Stop::NotCode`] says that they are not executable.
    fn code_before(&mut self, address: u64) -> Result<u64, Stop>;

    /// Gives a frame that has no unwind rule to the runtime whose code it is in. That pushes the frame and moves the
    /// cursor. `None` leaves the frame to [`Self::guess_rule`].
    #[inline(always)]
    fn unwind_in_runtime(&mut self, _site: Site, _cursor: &mut Cursor) -> Option<Result<(), Stop>> {
        None
    }

    /// The rule of a frame that no table covers, or [`Rule::NONE`] if none can be trusted.
    fn guess_rule(&mut self, site: Site, cursor: &Cursor) -> Result<Rule, Stop>;

    // The kernel's walker calls each of the next four in a function of its own, which the verifier checks only once.
    // Other walkers get the last three from `direct_steps!`.

    fn follow_columns(&mut self, site: Site, cursor: &mut Cursor) -> Result<(), Stop>;
    fn evaluate(&mut self, site: Site, column: Column, cursor: &Cursor, cfa: u64) -> Result<u64, Stop>;
    fn follow_go_switch(&mut self, rule: Rule, cursor: &mut Cursor) -> Result<(), Stop>;
    fn holds_return_address(&mut self, at: u64) -> bool;
}

/// Pushes the cursor's frame and moves on to its caller. After [`Stop::NeedsCopy`] nothing has changed,
/// so another walker can go on from the same cursor.
#[inline(always)]
pub fn unwind_frame<W: Walker>(walker: &mut W, cursor: &mut Cursor) -> Result<(), Stop> {
    let site = match walker.site(cursor.address()) {
        Err(Stop::NotCode) if cursor.state & GUESSED != 0 => Err(Stop::NoRule),
        other => other,
    }?;
    if cursor.state & COMPAT != 0 {
        walker.push(site)?;
        return Err(Stop::Compat);
    }
    let mut rule = walker.rule(site)?;
    if !rule.has_parts() || cursor.state & NEWBORN != 0 {
        if rule == Rule::NONE
            && site.runtime() != RuntimeId::NONE
            && let Some(result) = walker.unwind_in_runtime(site, cursor)
        {
            return result;
        }
        let returned_to = cursor.state & (AFTER_CALL | SAMPLED) == AFTER_CALL;
        let is_planted = rule == Rule::PADDING && returned_to && cursor.state & GUESSED == 0;
        if rule == Rule::SIGNAL {
            // No call leads here: it is returned to at its first instruction, as a planted function is.
            walker.push(Site(site.0 + u64::from(returned_to)))?;
            return W::Machine::leave_signal_frame(walker, cursor);
        }
        if rule == Rule::ENTRY || is_planted || cursor.state & NEWBORN != 0 {
            walker.push(Site(site.0 + u64::from(is_planted)))?;
            return Err(Stop::Entry);
        }
        if rule == Rule::IN_COLUMNS {
            let result = walker.follow_columns(site, cursor);
            if result != Err(Stop::NeedsCopy) {
                walker.push(site)?;
            }
            return result;
        }
        if rule.is_go_switch() {
            walker.push(site)?;
            return walker.follow_go_switch(rule, cursor);
        }
        if rule == Rule::NONE || rule == Rule::PADDING {
            rule = walker.guess_rule(site, cursor)?;
            cursor.state |= GUESSED;
            if !rule.has_parts() {
                walker.push(site)?;
                return if rule == Rule::OWN_RECORD {
                    follow_frame_pointer(walker, cursor)
                } else {
                    Err(Stop::NoRule)
                };
            }
        }
    }
    walker.push(site)?;
    W::Machine::follow_rule(walker, cursor, rule)
}

#[inline(always)]
fn follow_frame_pointer(walker: &mut impl Walker, cursor: &mut Cursor) -> Result<(), Stop> {
    if !cursor.is_near(cursor.fp) {
        return Err(Stop::NoRule);
    }
    follow_frame_record(walker, cursor)
        .map_err(|stop| if stop == Stop::CopyEnded { stop } else { Stop::NoRule })
}

/// The frame pointer is at its caller's value, with the return address above it.
#[inline(always)]
fn follow_frame_record(walker: &mut impl Walker, cursor: &mut Cursor) -> Result<(), Stop> {
    let fp = walker.word(cursor.fp)?;
    let return_address = walker.word(cursor.fp.wrapping_add(8))?;
    let ip = walker.registers().plain_address(return_address);
    *cursor = cursor.above_record(ip, fp);
    Ok(())
}
