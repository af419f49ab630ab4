//! Following a thread's frames, which are `zend_execute_data` structures.

use bytemuck::{Pod, Zeroable};

use super::{Function, Layout, Name};
use crate::runtime::{Block, COUNTED_ANCHOR, Memory, member};

/// A longer chain of `yield from` shows only the generator that runs.
const MAX_DELEGATORS: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    /// The function of the last step.
    pub function: Function,
    frame: u64,
    /// The frame of the last step.
    callee: u64,
    /// What may be the leaf's current opline. The VM keeps it in a register, and stores it only before a call.
    registers: [u64; 2],
    /// The frames of the generators that wait in `yield from`, outermost first. They come before `frame`.
    delegators: [u64; MAX_DELEGATORS],
    delegator_count: u64,
    /// After a step to a generator's placeholder, the frame of the generator that runs in its place.
    running_generator: u64,
    block: Block,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Step {
    /// The function's address. It is 0 for a frame of the engine's own, which is not shown.
    pub function: u64,
    /// 0 if it is unknown.
    pub line: i32,
    pub anchor: u32,
}

impl Walk {
    /// Returns false if the thread has no frames.
    #[inline(always)]
    pub fn begin(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        globals: u64,
        registers: [u64; 2],
    ) -> bool {
        self.frame = memory.word(globals, layout.offsets.globals_frame);
        (self.callee, self.delegator_count, self.running_generator) = (0, 0, 0);
        self.registers = registers;
        !self.is_over()
    }

    /// Whether PHP runs on the native stack with this pointer. A build that is not threaded has one set of globals,
    /// whatever threads its extensions start. They point to a `jmp_buf` on the stack of the thread that uses them.
    #[inline(always)]
    pub fn is_on_stack(memory: &impl Memory, layout: &Layout, globals: u64, stack_pointer: u64) -> bool {
        const USUAL_STACK_BYTES: u64 = 8 << 20;
        memory.word(globals, layout.offsets.globals_bailout).wrapping_sub(stack_pointer) < USUAL_STACK_BYTES
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.frame == 0 && self.delegator_count == 0
    }

    /// `None` if the frame cannot be read. A step with no function must be followed by [`Self::find_delegators`].
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory, layout: &Layout) -> Option<Step> {
        let (offsets, is_delegator) = (&layout.offsets, self.delegator_count != 0);
        let mut frame = self.frame;
        if is_delegator {
            self.delegator_count -= 1;
            frame = self.delegators[self.delegator_count as usize % MAX_DELEGATORS];
        }
        if !self.block.read(memory, frame, offsets.frame_previous) {
            return None;
        }
        let (function, opline) = (self.block.at(offsets.frame_function), self.block.at(offsets.frame_opline));
        let mut anchor = 0;
        if !is_delegator {
            self.frame = self.block.at(offsets.frame_previous);
            if self.block.at(offsets.frame_call_info) as u32 & layout.top_flag != 0 {
                anchor = COUNTED_ANCHOR;
            }
        }
        let callee = core::mem::replace(&mut self.callee, frame);
        if function == 0 {
            // A generator that yields from another has only a placeholder in the list, which lies within it.
            let generator = self.block.at(offsets.frame_this);
            if generator.wrapping_add(offsets.generator_placeholder.into()) == frame {
                self.running_generator = callee;
            }
            return Some(Step::default());
        }
        self.read_function(memory, layout, function)?;
        if self.function.kind != Function::INTERNAL {
            let line = self.line(memory, layout, opline, callee == 0);
            return Some(Step { function, line, anchor });
        }
        if self.function.strings[Name::Function as usize] != 0 {
            return Some(Step { function, line: 0, anchor: 0 });
        }
        // This is the bottom of a fiber. The frames that follow belong to another native stack.
        self.frame = 0;
        Some(Step::default())
    }

    /// If the last step met a placeholder, the next ones give the generators that it stands for.
    #[inline(always)]
    pub fn find_delegators(&mut self, memory: &impl Memory, layout: &Layout) {
        let (offsets, running) = (&layout.offsets, core::mem::take(&mut self.running_generator));
        if running == 0 {
            return;
        }
        let mut generator = self.callee.wrapping_sub(offsets.generator_placeholder.into());
        for (count, delegator) in self.delegators.iter_mut().enumerate() {
            *delegator = memory.word(generator, offsets.generator_frame);
            if *delegator == running {
                self.delegator_count = count as u64;
                return;
            }
            generator = memory.word(generator, offsets.generator_delegate);
        }
    }

    /// Leaves the function's structure in the block.
    #[inline(always)]
    fn read_function(&mut self, memory: &impl Memory, layout: &Layout, at: u64) -> Option<()> {
        let (offsets, block) = (&layout.offsets, &mut self.block);
        // An internal function is shorter, and the page after it may not be there.
        let is_whole = block.read(memory, at, offsets.function_first_line);
        if !is_whole && !block.read(memory, at, offsets.function_class) {
            return None;
        }
        let kind = block.at(0) & 0xff;
        let (file, first_line) = match kind {
            Function::INTERNAL => (0, 0),
            Function::USER | Function::EVAL if is_whole => {
                (block.at(offsets.function_file), block.at(offsets.function_first_line) as u32)
            }
            _ => return None,
        };
        let mut class = block.at(offsets.function_class);
        if class != 0 {
            // If the class is not in memory, no string is at this address, and the function has no name.
            class = memory.word(class, offsets.class_name).max(1);
        }
        let strings = [block.at(offsets.function_name), class, file];
        self.function = Function { kind, first_line: first_line.into(), strings };
        Some(())
    }

    /// A new frame has the opline that an earlier one left in its place, so one counts only if it is the function's.
    #[inline(always)]
    fn line(&self, memory: &impl Memory, layout: &Layout, stored: u64, is_leaf: bool) -> i32 {
        let (offsets, each) = (&layout.offsets, u64::from(layout.opline_bytes));
        let first = self.block.at(offsets.function_oplines);
        let bytes = u64::from(self.block.at(offsets.function_opline_count) as u32) * each;
        let is_own = |opline: &u64| {
            let distance = opline.wrapping_sub(first);
            distance < bytes && distance.checked_rem(each) == Some(0)
        };
        let [one, other] = if is_leaf { self.registers } else { [0; 2] };
        let opline = [one, other, stored].into_iter().find(is_own);
        opline.map_or(0, |opline| member(memory, opline, offsets.opline_line))
    }
}
