//! The frames of a virtual thread that are still on the heap.
//!
//! A thread that is mounted again gets back only its newest frames. The oldest of those returns to a barrier, and the
//! rest lie in a chain of `StackChunk` objects. A cursor there has the chunk in `extra` and the `ContinuationEntry` in
//! `fp`. Its `sp` is a compiled frame's stack pointer, or an interpreted frame's frame pointer.

use super::processor::CALLER_SP_SLOT;
use super::vm::Vm;
use crate::runtime::{Memory, member};
use crate::unwind::{Cursor, Stop};

/// A `ContinuationEntry` lies at the bottom of the frame that the virtual thread was entered from.
const ENTRY_PARENT: u32 = 8;
const ENTRY_CONTINUATION: u32 = 16;
const ENTRY_FLAGS: u32 = 32;
const ENTRY_BYTES: u32 = 64;

/// The arguments of the thread's oldest frame on the stack lie below the entry, and take at most this much.
const MAX_ARGUMENT_BYTES: u64 = 256;
/// Of the chunks in a chain, few in a row are empty.
const MAX_EMPTY_CHUNKS: u32 = 3;

pub struct Chunks<'a, M: ?Sized> {
    pub vm: &'a Vm,
    pub memory: &'a M,
}

impl<M: Memory + ?Sized> Chunks<'_, M> {
    #[inline(always)]
    pub fn is_barrier(&self, ip: u64) -> bool {
        let variable = self.vm.continuations.return_barrier;
        variable != 0 && self.memory.word(variable, 0) == ip
    }

    /// The caller of the frame that returns to the barrier with this stack pointer.
    #[inline(always)]
    pub fn behind_barrier(&self, sp: u64) -> Result<Cursor, Stop> {
        if self.vm.continuations.tail == 0 {
            return Err(Stop::NoRule);
        }
        let is_entry = |&at: &u64| {
            self.memory.word(at, ENTRY_PARENT) == 0
                && member::<u32>(self.memory, at, ENTRY_FLAGS) == 1
                && self.vm.code_cache.holds(self.memory.word(at, ENTRY_BYTES + 8) & ADDRESS_MASK)
        };
        let mut places = (0..MAX_ARGUMENT_BYTES / 16).map(|index| align(sp).wrapping_add(16 * index));
        let entry = places.find(is_entry).ok_or(Stop::NoRule)?;
        self.next_chunk(entry, self.memory.word(entry, ENTRY_CONTINUATION), self.vm.continuations.tail)
    }

    /// The caller of a frame in a chunk. `frame_bytes` is 0 for an interpreted one.
    #[inline(always)]
    pub fn caller(&self, cursor: &Cursor, frame_bytes: u64) -> Result<Cursor, Stop> {
        let (entry, chunk) = (cursor.fp, cursor.extra);
        let end = self.place(chunk, self.vm.continuations.bottom);
        // Above the oldest frame lie only its arguments.
        let (record, sp, top) = if frame_bytes == 0 {
            let fp = cursor.sp;
            let locals_slot = u64::from(self.vm.offsets.frame_bytecode).wrapping_sub(8);
            let locals = self.relative(fp, fp.wrapping_sub(locals_slot));
            (fp, self.relative(fp, fp.wrapping_sub(CALLER_SP_SLOT)), locals.wrapping_add(8))
        } else {
            let sp = cursor.sp.wrapping_add(frame_bytes);
            (sp.wrapping_sub(16), sp, sp.wrapping_add(16))
        };
        if top >= end {
            return self.next_chunk(entry, chunk, self.vm.continuations.parent);
        }
        Ok(self.frame(entry, chunk, record, sp))
    }

    /// The newest frame of the chunk that a field of `object` leads to, or else the frame of the entry.
    #[inline(always)]
    fn next_chunk(&self, entry: u64, mut object: u64, mut field: u64) -> Result<Cursor, Stop> {
        let variables = &self.vm.continuations;
        for _ in 0..MAX_EMPTY_CHUNKS {
            let chunk =
                self.reference(object.wrapping_add(self.number(field))).ok_or(Stop::UnreadableStack)?;
            if chunk == 0 {
                let fp = entry.wrapping_add(ENTRY_BYTES.into());
                return Ok(Cursor::caller(self.memory.word(variables.entry_return, 0), entry, fp));
            }
            let sp = self.place(chunk, variables.sp);
            if sp < self.place(chunk, variables.bottom) {
                return Ok(self.frame(entry, chunk, sp.wrapping_sub(16), sp));
            }
            (object, field) = (chunk, variables.parent);
        }
        Err(Stop::NoRule)
    }

    /// The frame whose frame pointer and return address are saved at `record`.
    #[inline(always)]
    fn frame(&self, entry: u64, chunk: u64, record: u64, sp: u64) -> Cursor {
        let ip = self.memory.word(record, 8) & ADDRESS_MASK;
        let sp = if self.vm.interpreter.holds(ip) { self.relative(record, record) } else { sp };
        Cursor::off_stack(ip, sp, entry, chunk)
    }

    /// A chunk can move, so a pointer into it is kept as a number of words from `base`.
    #[inline(always)]
    fn relative(&self, base: u64, at: u64) -> u64 {
        base.wrapping_add(self.memory.word(at, 0).wrapping_mul(8))
    }

    /// The address that a field of a chunk stands for, which counts words from the start of its stack.
    #[inline(always)]
    fn place(&self, chunk: u64, field: u64) -> u64 {
        let words = self.number(chunk.wrapping_add(self.number(field)));
        chunk.wrapping_add(self.number(self.vm.continuations.stack)).wrapping_add(8 * words)
    }

    #[inline(always)]
    fn number(&self, at: u64) -> u64 {
        member::<u32>(self.memory, at, 0).into()
    }

    /// The object that a field refers to, or 0. `None` if it may have moved, or if the field cannot be read.
    #[inline(always)]
    fn reference(&self, at: u64) -> Option<u64> {
        let (variables, mut word) = (&self.vm.continuations, 0u64);
        if !self.memory.read(at, bytemuck::bytes_of_mut(&mut word)) {
            return None;
        }
        if member::<u8>(self.memory, variables.uses_compressed_oops, 0) != 0 {
            let distance = u64::from(word as u32).wrapping_shl(self.number(variables.oop_shift) as u32);
            return Some(if distance == 0 {
                0
            } else {
                self.memory.word(variables.oop_base, 0).wrapping_add(distance)
            });
        }
        let bad_mask = self.memory.word(variables.z_bad_mask, 0);
        if bad_mask == 0 {
            return Some(word);
        }
        // A null pointer has colours too, in its low 16 bits.
        if word >> 16 == 0 {
            return Some(0);
        }
        (word & bad_mask == 0).then(|| word.wrapping_shr(self.number(variables.z_shift) as u32))
    }
}

/// Leaves out a return address's signature.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Compiled code keeps its stack pointer a multiple of 16.
#[inline(always)]
pub fn align(sp: u64) -> u64 {
    sp.wrapping_add(15) & !15
}
