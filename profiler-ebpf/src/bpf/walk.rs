//! Unwinding the current task's user stack. Each frame goes to the unwinder of the code that it is in: the tables that
//! user space has loaded, or a language runtime's own.

use core::marker::PhantomData;
use core::ops::Range;

use profiler_common::hash::mix;
use profiler_common::record::BindingKey;
use profiler_common::runtime::{
    CodeId, FrameRecord, MAX_RUNTIME_FRAMES, RuntimeFrame, RuntimeMapping, Unwound,
};
use profiler_common::unwind::guess::{self, CodeBlock};
use profiler_common::unwind::{
    Binding, Column, Cursor, MAX_USER_FRAMES, Machine, Registers, Row, Rule, RuntimeId, Site, Stop, Walker,
    evaluate, follow_columns, go, unwind_frame,
};

use super::announced::{is_announced, set_announced};
use super::arch::read_registers_at;
use super::helpers::{
    Repeat, opaque, read_user, read_user_into, repeat, user_registers_address, verified_once,
};
use super::maps::{BINDINGS, BLOCK_WORDS, BoundVma, Scratch, setting};
use super::task::Task;
use super::{known, rules, vma};

const BLOCK_BYTES: u64 = 8 * BLOCK_WORDS as u64;
const NO_BLOCK: u64 = 1;

/// The runtime whose frames a program can unwind, beside native ones.
pub trait Unwinder {
    const ID: RuntimeId;
    /// Whether it implements [`Self::unwind_frame`].
    const UNWINDS: bool = false;

    /// For a frame in the runtime's code that has no unwind rule. `None` leaves it to its frame pointer.
    #[inline(always)]
    fn unwind_frame(_scratch: &mut Scratch, _site: Site, _cursor: &Cursor) -> Option<Unwound> {
        None
    }

    /// Of the frame that it has just unwound, if any other frame at that return address would come out the same.
    #[inline(always)]
    fn repeating_record(_scratch: &Scratch) -> Option<FrameRecord> {
        None
    }
}

pub struct NativeOnly;

impl Unwinder for NativeOnly {
    const ID: RuntimeId = RuntimeId::NONE;
}

/// Puts the cursor at the sampled frame. If the task has no user stack, it sets the record's stop and returns false.
#[inline(always)]
pub fn begin(scratch: &mut Scratch, task: Task) -> bool {
    let runtimes = &mut scratch.runtimes;
    (runtimes.next_unwinder, runtimes.found, runtimes.listed) = (RuntimeId::NONE, 0, 0);
    runtimes.has_new_code = 0;
    scratch.mm = task.mm();
    known::forget_outdated(scratch);
    if let Some(stop) = why_no_user_stack(scratch, task) {
        scratch.record.header.stop = stop as u8;
        return false;
    }
    scratch.unwind.cursor = scratch.unwind.registers.sampled_frame();
    scratch.block_address = NO_BLOCK;
    true
}

/// Appends frames from the cursor on, and sets the record's stop. It pauses at the code of any runtime but `U`.
#[inline(always)]
pub fn resume<U: Unwinder>(scratch: &mut Scratch) {
    scratch.runtimes.next_unwinder = RuntimeId::NONE;
    scratch.record.header.stop = Stop::TooDeep as u8;
    let frames = setting!(max_frames).saturating_sub(scratch.record.header.user_frames.into());
    repeat(frames as u32, Walk::<U>::of(scratch));
}

/// Each takes several times as long as a native frame.
#[inline(always)]
pub fn max_runtime_frames() -> u64 {
    (setting!(max_frames) / 2).min(MAX_RUNTIME_FRAMES as u64)
}

/// Fails if the record is full.
#[inline(always)]
pub fn push_runtime_frame(scratch: &mut Scratch, frame: RuntimeFrame) -> Option<()> {
    let header = &mut scratch.record.header;
    *scratch.runtime_frames.get_mut(opaque(header.runtime_frames.into()) as usize)? = frame;
    header.runtime_frames = header.runtime_frames.wrapping_add(1);
    // The anchor's value differs between threads, and follows from the native frames.
    let rest = u64::from(frame.position as u32) << 1 | u64::from(frame.anchor != 0);
    header.key.frames = mix(mix(header.key.frames, frame.code.0), rest);
    Some(())
}

#[inline(always)]
fn why_no_user_stack(scratch: &mut Scratch, task: Task) -> Option<Stop> {
    let registers = &mut scratch.unwind.registers;
    read_registers_at(registers, user_registers_address());
    // Once `exec` has swapped the memory, the saved registers point at code that is gone.
    let is_replaced = || registers.is_in_exec() && read_user(registers.ip & !7).is_none();
    task.why_no_user_stack(scratch.mm, registers).or_else(|| is_replaced().then_some(Stop::NoUserMemory))
}

#[repr(transparent)]
struct Walk<U>(Scratch, PhantomData<U>);

impl<U> Walk<U> {
    #[inline(always)]
    fn of(scratch: &mut Scratch) -> &mut Self {
        // SAFETY: it is a transparent wrapper.
        unsafe { &mut *core::ptr::from_mut(scratch).cast() }
    }
}

impl<U: Unwinder> Repeat for Walk<U> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        let mut cursor = self.0.unwind.cursor;
        match unwind_frame(self, &mut cursor) {
            Ok(()) => {
                self.0.unwind.cursor = cursor;
                true
            }
            Err(stop) => {
                self.0.record.header.stop = stop as u8;
                false
            }
        }
    }
}

impl<U: Unwinder> Walker for Walk<U> {
    type Machine = Registers;

    #[inline(always)]
    fn registers(&self) -> &Registers {
        &self.0.unwind.registers
    }

    #[inline(always)]
    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        if !at.is_multiple_of(8) {
            return read_user(at).ok_or(Stop::UnreadableStack);
        }
        let address = at - at % BLOCK_BYTES;
        if self.0.block_address != address && read_block(&mut self.0, address) == 0 {
            return Err(Stop::UnreadableStack);
        }
        Ok(self.0.block[(at / 8) as usize % BLOCK_WORDS])
    }

    #[inline(always)]
    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        let scratch = &mut self.0;
        let binding = match known::binding_at(scratch, address) {
            Some(binding) => binding,
            None => bind_vma(scratch, address)?,
        };
        let site = binding.site(address);
        if site.runtime() != RuntimeId::NONE && scratch.runtimes.found & site.runtime().bit() == 0 {
            note_runtime(scratch, binding.0, site.0);
        }
        Ok(site)
    }

    #[inline(always)]
    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        if site.binary().is_none() {
            return Ok(Rule::NONE);
        }
        rules::at(&mut self.0, site).ok_or(Stop::NeedsCopy)
    }

    #[inline(always)]
    fn push(&mut self, site: Site) -> Result<(), Stop> {
        // The name of generated code depends on the time.
        self.0.record.header.bypasses_count_map |= u8::from(site.binary().is_none());
        push_site(&mut self.0, site)
    }

    #[inline(always)]
    fn column(&mut self, site: Site, column: Column) -> Result<Rule, Stop> {
        if site.binary().is_none() {
            return Ok(Rule::NONE);
        }
        rules::in_column(&mut self.0, site, column).ok_or(Stop::NeedsCopy)
    }

    #[inline(always)]
    fn callee(&mut self, level: usize) -> Option<(Site, u32)> {
        let header = &self.0.record.header;
        let index = usize::from(header.user_frames).checked_sub(level + 1)?;
        let site =
            *self.0.record.words.get(opaque((index + usize::from(header.kernel_frames)) as u64) as usize)?;
        Some((Site(site), self.0.stack_pointers[opaque(index as u64) as usize % MAX_USER_FRAMES]))
    }

    #[inline(always)]
    fn code_before(&mut self, address: u64) -> Result<u64, Stop> {
        let scratch = &mut self.0;
        let start = address.wrapping_sub(8);
        if is_data(scratch, start) != 0 {
            return Err(Stop::NotCode);
        }
        read_user(start).ok_or(Stop::NeedsCopy)
    }

    #[inline(always)]
    fn guess_rule(&mut self, site: Site, _: &Cursor) -> Result<Rule, Stop> {
        rules::unpacked(guess_rule(&mut self.0, site.0)).ok_or(Stop::NeedsCopy)
    }

    #[inline(always)]
    fn follow_columns(&mut self, site: Site, cursor: &mut Cursor) -> Result<(), Stop> {
        let result = unpack_stop(find_caller_in_columns(&mut self.0, site.0));
        *cursor = self.0.caller;
        result
    }

    #[inline(always)]
    fn evaluate(&mut self, site: Site, column: Column, _: &Cursor, cfa: u64) -> Result<u64, Stop> {
        unpack_stop(evaluate_column(&mut self.0, site.0, column.0.into(), cfa)).map(|()| self.0.value)
    }

    #[inline(always)]
    fn follow_go_switch(&mut self, rule: Rule, cursor: &mut Cursor) -> Result<(), Stop> {
        let result =
            unpack_stop(find_caller_of_go_switch(&mut self.0, bytemuck::must_cast(Row::new(0, rule))));
        *cursor = self.0.caller;
        result
    }

    #[inline(always)]
    fn holds_return_address(&mut self, at: u64) -> bool {
        holds_return_address(&mut self.0, at) != 0
    }

    #[inline(always)]
    fn unwind_in_runtime(&mut self, site: Site, cursor: &mut Cursor) -> Option<Result<(), Stop>> {
        let scratch = &mut self.0;
        if U::UNWINDS && site.runtime() == U::ID {
            if scratch.runtime_process.is_supported == 0 {
                return None;
            }
            if scratch.repeated_frames.get(cursor).is_some() {
                let result = unpack_stop(unwind_repeated_frame(scratch, site.0));
                *cursor = scratch.caller;
                return Some(result);
            }
            let unwound = U::unwind_frame(scratch, site, cursor)?;
            let result = push_unwound(scratch, site, unwound, cursor);
            if result.is_ok()
                && let Some(record) = U::repeating_record(scratch)
            {
                remember_frame(scratch, record.frame_bytes(&scratch.unwind.cursor, cursor));
            }
            return Some(result);
        }
        if setting!(unwinding_runtimes) == 0 || setting!(unwinding_runtimes) & site.runtime().bit() == 0 {
            return None;
        }
        scratch.runtimes.next_unwinder = site.runtime();
        Some(Err(Stop::NeedsCopy))
    }
}

#[inline(always)]
fn push_unwound(
    scratch: &mut Scratch,
    site: Site,
    unwound: Unwound,
    cursor: &mut Cursor,
) -> Result<(), Stop> {
    if matches!(unwound.caller, Err(Stop::NeedsCopy)) {
        return Err(Stop::NeedsCopy);
    }
    let index = scratch.record.header.user_frames.into();
    if u64::from(scratch.record.header.runtime_frames) >= max_runtime_frames() {
        return Err(Stop::TooDeep);
    }
    push_site(scratch, site)?;
    note_code(scratch, site.0, unwound.code.0);
    unwound.apply(index, cursor, |frame| push_runtime_frame(scratch, frame))
}

verified_once! {
    /// Keeps the runtime frame that was pushed last, for others at its return address.
    fn remember_frame(scratch: &mut Scratch, bytes: u32) -> u32 {
        let last = opaque(scratch.record.header.runtime_frames.wrapping_sub(1).into()) as usize;
        if let Some(frame) = scratch.runtime_frames.get(last) {
            scratch.repeated_frames.insert(&scratch.unwind.cursor, frame, bytes);
        }
        0
    }
}

verified_once! {
    /// Notes whether the sample must go through the ring, and how soon it must be read.
    fn note_code(scratch: &mut Scratch, site: u64, code: u64) -> u32 {
        let header = &mut scratch.record.header;
        if CodeId(code).token() == 0 {
            header.bypasses_count_map |= u8::from(Site(site).binary().is_none());
            return 0;
        }
        let code = CodeId(mix(header.image.0, code));
        if !is_announced(code) {
            set_announced(code);
            scratch.runtimes.has_new_code = 1;
        }
        0
    }
}

#[inline(always)]
fn push_site(scratch: &mut Scratch, site: Site) -> Result<(), Stop> {
    let header = &mut scratch.record.header;
    let index = opaque(u64::from(header.kernel_frames) + u64::from(header.user_frames));
    *scratch.record.words.get_mut(index as usize).ok_or(Stop::TooDeep)? = site.0;
    scratch.stack_pointers[usize::from(header.user_frames) % MAX_USER_FRAMES] =
        scratch.unwind.cursor.sp as u32;
    header.user_frames = header.user_frames.wrapping_add(1);
    header.key.frames = mix(header.key.frames, site.0);
    Ok(())
}

verified_once! {
    /// Notes where the process has a runtime's binary, if the site is in one.
    fn note_runtime(scratch: &mut Scratch, binding: u64, site: u64) -> u32 {
        let (site, runtimes) = (Site(site), &mut scratch.runtimes);
        if site.binary().is_some() {
            runtimes.found |= site.runtime().bit();
            runtimes.mappings[site.runtime().index()] = RuntimeMapping::new(scratch.record.header.image, Binding(binding), site);
        }
        0
    }
}

verified_once! {
    /// The rule of the cursor's frame, packed. It is 0 if user space has yet to read that code.
    fn guess_rule(scratch: &mut Scratch, site: u64) -> u64 {
        let key = guess_key(scratch, site);
        let known = rules::guessed(key);
        if let Some(rule) = known.filter(|&rule| rule != Rule::NONE) {
            return rules::packed(rule);
        }
        let cursor = scratch.unwind.cursor;
        if guess::owns_frame_record(Walk::<NativeOnly>::of(scratch), &cursor) {
            rules::remember_guess(key, Rule::OWN_RECORD);
            return rules::packed(Rule::OWN_RECORD);
        }
        known.map_or(0, rules::packed)
    }
}

verified_once! {
    fn guess_key(_scratch: &mut Scratch, site: u64) -> u64 {
        guess::guess_key(Site(site), |at| {
            let mut block = CodeBlock::default();
            read_user_into(&mut block, at).then_some(block)
        })
    }
}

verified_once! {
    fn holds_return_address(scratch: &mut Scratch, at: u64) -> u32 {
        guess::holds_return_address(Walk::<NativeOnly>::of(scratch), at).into()
    }
}

verified_once! {
    /// 1 if the address is surely not in executable memory. Most words of a stack need no look at the VMAs.
    fn is_data(scratch: &mut Scratch, address: u64) -> u32 {
        const USER_ADDRESSES: Range<u64> = 4096..1 << 56;
        if !USER_ADDRESSES.contains(&address) {
            return 1;
        }
        (known::binding_at(scratch, address).is_none() && vma::is_data(scratch, address)).into()
    }
}

verified_once! {
    /// Puts the caller of the cursor's frame in the scratch memory, and returns a packed stop.
    fn find_caller_in_columns(scratch: &mut Scratch, site: u64) -> u32 {
        let mut cursor = scratch.unwind.cursor;
        let result = follow_columns(Walk::<NativeOnly>::of(scratch), Site(site), &mut cursor);
        scratch.caller = cursor;
        pack_stop(result)
    }
}

verified_once! {
    /// The same, by the rule in a row.
    fn find_caller_of_go_switch(scratch: &mut Scratch, row: u64) -> u32 {
        let (rule, mut cursor) = (bytemuck::must_cast::<_, Row>(row).rule(), scratch.unwind.cursor);
        let result = go::follow_switch(Walk::<NativeOnly>::of(scratch), rule, &mut cursor);
        scratch.caller = cursor;
        pack_stop(result)
    }
}

verified_once! {
    /// The same, for a frame like one that a runtime has unwound in this stack. It also pushes the frame.
    fn unwind_repeated_frame(scratch: &mut Scratch, site: u64) -> u32 {
        let cursor = scratch.unwind.cursor;
        let Some(frame) = scratch.repeated_frames.get(&cursor) else { return pack_stop(Err(Stop::NoRule)) };
        let unwound = Unwound { code: frame.code, position: frame.position, caller: Ok(cursor) };
        if let Err(stop) = push_unwound(scratch, Site(site), unwound, &mut { cursor }) {
            return pack_stop(Err(stop));
        }
        let walk = Walk::<NativeOnly>::of(scratch);
        let caller = frame.caller(&cursor, |record| {
            let (fp, return_address) = (walk.word(record)?, walk.word(record.wrapping_add(8))?);
            Ok([fp, walk.registers().plain_address(return_address)])
        });
        pack_stop(caller.map(|caller| scratch.caller = caller))
    }
}

verified_once! {
    /// Puts a column's value in the scratch memory, and returns a packed stop.
    fn evaluate_column(scratch: &mut Scratch, site: u64, column: u32, cfa: u64) -> u32 {
        let cursor = scratch.unwind.cursor;
        let value = evaluate(Walk::<NativeOnly>::of(scratch), Site(site), Column(column as u8), &cursor, cfa);
        pack_stop(value.map(|value| scratch.value = value))
    }
}

/// None of those functions ends at an entry, so its number can stand for success.
#[inline(always)]
fn pack_stop(result: Result<(), Stop>) -> u32 {
    result.err().unwrap_or(Stop::Entry) as u32
}

#[inline(always)]
fn unpack_stop(number: u32) -> Result<(), Stop> {
    const FAILURES: [Stop; 5] =
        [Stop::NeedsCopy, Stop::TooDeep, Stop::NoRule, Stop::UnreadableStack, Stop::NotCode];
    if number == Stop::Entry as u32 {
        return Ok(());
    }
    Err(FAILURES.into_iter().find(|&stop| stop as u32 == number).unwrap_or(Stop::UnsupportedRule))
}

verified_once! {
    /// One read costs about as much as a word would, and holds several frames. 0 if it fails.
    fn read_block(scratch: &mut Scratch, address: u64) -> u32 {
        let is_read = read_user_into(&mut scratch.block, address);
        scratch.block_address = if is_read { address } else { NO_BLOCK };
        is_read.into()
    }
}

#[inline(always)]
fn bind_vma(scratch: &mut Scratch, address: u64) -> Result<Binding, Stop> {
    vma::describe_code(scratch, address)?;
    let vma = &scratch.unwind.vma;
    let binding = match binding(vma.file_key) {
        Some(file) => Binding::new(vma.start, file.site(vma.file_offset)),
        None => binding(vma.key).ok_or(Stop::NeedsCopy)?,
    };
    let bound = BoundVma { start: vma.start, length: vma.end.wrapping_sub(vma.start), binding };
    known::add_vma(scratch, bound);
    Ok(binding)
}

#[inline(always)]
fn binding(key: BindingKey) -> Option<Binding> {
    // SAFETY: the value is one word, and is copied at once.
    unsafe { BINDINGS.get(key) }.copied()
}
