//! Following a fiber's control frames, which are an array from the current one up to the end of its VM stack.

use bytemuck::{Pod, Zeroable};

use super::function::Reader;
use super::objects::Heap;
use super::step::Step;
use crate::runtime::{Block, COUNTED_ANCHOR, Memory};

/// The flags of a frame's environment, from `vm_core.h`.
mod flag {
    pub const KIND_MASK: u64 = 0x7fff_0001;
    pub const METHOD: u64 = 0x1111_0001;
    pub const BLOCK: u64 = 0x2222_0001;
    pub const CLASS: u64 = 0x3333_0001;
    pub const TOP: u64 = 0x4444_0001;
    pub const C_METHOD: u64 = 0x5555_0001;
    pub const C_BLOCK: u64 = 0x6666_0001;
    pub const EVAL: u64 = 0x7777_0001;
    pub const RESCUE: u64 = 0x7888_0001;
    pub const DUMMY: u64 = 0x7999_0001;
    /// It is not nested in another, as a block's is.
    pub const LOCAL: u64 = 2;
    /// Native code called the frame, by a call of `rb_vm_exec` that ends when the frame does.
    pub const FINISH: u64 = 0x20;
}

/// A block that is nested more deeply than this goes without its class.
const MAX_NESTING: u32 = 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    frame: u64,
    end: u64,
    /// The frame that was read last.
    pub step: Step,
}

impl Walk {
    /// Begins at an execution context, if it has frames.
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, reader: &mut Reader, context: u64) -> bool {
        let Heap { layout, block, .. } = &mut reader.heap;
        let offsets = &layout.offsets;
        if !block.read(memory, context, offsets.context_frame) {
            return false;
        }
        let stack = block.at(offsets.context_stack);
        self.frame = block.at(offsets.context_frame);
        self.end = stack.wrapping_add(block.at(offsets.context_stack_words).wrapping_mul(8));
        stack != 0 && self.frame >= stack && !self.is_over()
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.frame >= self.end
    }

    /// Fills [`Self::step`]. `None` if the frame cannot be read.
    #[inline(always)]
    pub fn advance(&mut self, memory: &impl Memory, reader: &mut Reader) -> Option<()> {
        let Heap { layout, block, .. } = &mut reader.heap;
        let offsets = &layout.offsets;
        block.read(memory, self.frame, offsets.frame_environment).then_some(())?;
        self.frame = self.frame.saturating_add(layout.frame_bytes.into());
        let (iseq, pc) = (block.at(offsets.frame_iseq), block.at(offsets.frame_pc) as u32);
        let mut flags = read_environment(memory, block, block.at(offsets.frame_environment))?;
        self.step = Step::default();
        match flags & flag::KIND_MASK {
            flag::DUMMY | flag::C_BLOCK => return Some(()),
            flag::C_METHOD => {}
            flag::METHOD | flag::BLOCK | flag::CLASS | flag::TOP | flag::EVAL | flag::RESCUE => {
                (self.step.iseq, self.step.pc) = (iseq, pc);
                self.step.is_eval = (flags & flag::KIND_MASK == flag::EVAL).into();
                if flags & flag::FINISH != 0 {
                    self.step.anchor = COUNTED_ANCHOR;
                }
            }
            _ => return None,
        }
        for _ in 0..MAX_NESTING {
            if flags & flag::LOCAL != 0 {
                break;
            }
            flags = read_environment(memory, block, block.at(environment::OUTER) & !3)?;
        }
        if matches!(flags & flag::KIND_MASK, flag::METHOD | flag::C_METHOD) {
            self.step.method = block.at(environment::METHOD);
        }
        Some(())
    }
}

/// The three words that end at a frame's `ep`.
mod environment {
    /// In a method's, its entry. If it has special variables such as `$~`, those are here and point to the entry.
    pub const METHOD: u32 = 0;
    /// With a tag in its low bits.
    pub const OUTER: u32 = 8;
    pub const FLAGS: u32 = 16;
}

/// Returns its flags.
#[inline(always)]
fn read_environment(memory: &impl Memory, block: &mut Block, ep: u64) -> Option<u64> {
    let start = ep.wrapping_sub(environment::FLAGS.into());
    block.read(memory, start, environment::FLAGS).then(|| block.at(environment::FLAGS))
}
