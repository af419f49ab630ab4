//! Following an interpreter's contexts.
//!
//! Perl pushes a context for each sub, eval, loop and block. They lie in an array, and `sort`, `tie`, overloading,
//! destructors and signals begin a further array, a stack of their own.

use bytemuck::{Pod, Zeroable};

use super::ID;
use super::layout::Layout;
use crate::runtime::{Block, COUNTED_ANCHOR, CodeId, Memory, RuntimeFrame, member};

/// A context's first byte. The probe in `xtask` checks these against the headers.
mod context {
    pub const TYPE: u8 = 0x0f;
    pub const SORT_BLOCK: u8 = 0;
    pub const SUB: u8 = 9;
    pub const FORMAT: u8 = 10;
    pub const EVAL: u8 = 11;
    pub const DEFER: u8 = 13;
    /// A sub that is the code in a regular expression.
    pub const IN_REGEX: u8 = 0x40;
    /// Such code that is a part of the sub around it.
    pub const IN_LITERAL_REGEX: u8 = 0x80;
    /// `eval {}` or `try {}`, and no string or file.
    pub const EVAL_BLOCK: u8 = 0x40;
}

/// The type of a stack that starts with an `eval {}` and a BEGIN block.
const BEGIN_STACK: u64 = 9;

/// The line of a sub that has yet to begin its first statement.
pub const AT_FIRST_LINE: i32 = -1;

/// What a frame runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// There is no frame.
    #[default]
    None,
    Sub,
    Eval,
    Require,
    Do,
    Main,
}

impl Kind {
    #[inline(always)]
    pub fn from_number(number: u64) -> Self {
        match number {
            1 => Self::Sub,
            2 => Self::Eval,
            3 => Self::Require,
            4 => Self::Do,
            5 => Self::Main,
            _ => Self::None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub kind: Kind,
    /// A sub's CV, or the string that `require` or `do` was given.
    pub subject: u64,
    /// The statement that the frame is in, or 0 if that is not known.
    pub cop: u64,
    pub line: i32,
    /// Whether native code began a run loop here. That loop runs all frames since the last such step.
    pub ends_run_loop: bool,
}

impl Step {
    /// What the step adds to a stack, given the id of what it runs.
    #[inline(always)]
    pub fn frame(&self, code: Option<CodeId>) -> Option<RuntimeFrame> {
        let anchor = if self.ends_run_loop { COUNTED_ANCHOR } else { 0 };
        match code {
            Some(code) => Some(RuntimeFrame { code, position: self.line, anchor }),
            None => {
                self.ends_run_loop.then_some(RuntimeFrame { code: CodeId::new(ID, 0), position: 0, anchor })
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    /// The statement that the next frame is in, or 0.
    cop: u64,
    contexts: u64,
    previous_stack: u64,
    /// Of the next context. It is negative once this stack has no more.
    index: i32,
    top_call: i32,
    stack_type: u64,
    contexts_taken: u32,
    is_over: u32,
    block: Block,
}

impl Walk {
    /// Fails if the interpreter has no stack yet. `variables` is from [`super::Interpreter::variables`].
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, layout: &Layout, variables: u64) -> bool {
        self.cop = memory.word(variables, layout.current_cop);
        self.previous_stack = memory.word(variables, layout.current_stack);
        (self.index, self.contexts_taken, self.is_over) = (-1, 0, 0);
        self.previous_stack != 0
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.is_over != 0
    }

    /// Takes one context, or goes on to the next stack. The last step is the main program. `None` if memory cannot be
    /// read.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory, layout: &Layout) -> Option<Step> {
        let mut step = if self.index >= 0 {
            self.take_context(memory, layout)?
        } else if self.previous_stack != 0 {
            self.enter_previous_stack(memory, layout)?;
            Step::default()
        } else {
            self.is_over = 1;
            Step { kind: Kind::Main, cop: self.cop, ends_run_loop: true, ..Step::default() }
        };
        if step.cop != 0 {
            step.line = member::<i32>(memory, step.cop, layout.cop_line).max(0);
        }
        Some(step)
    }

    #[inline(always)]
    fn enter_previous_stack(&mut self, memory: &impl Memory, layout: &Layout) -> Option<()> {
        let block = &mut self.block;
        block.read(memory, self.previous_stack, layout.stack_type).then_some(())?;
        (self.contexts, self.previous_stack) =
            (block.at(layout.stack_contexts), block.at(layout.stack_previous));
        (self.index, self.top_call) =
            (block.at(layout.stack_top) as i32, block.at(layout.stack_top_call) as i32);
        self.stack_type = (block.at(layout.stack_type) as u32).into();
        Some(())
    }

    #[inline(always)]
    fn take_context(&mut self, memory: &impl Memory, layout: &Layout) -> Option<Step> {
        let index = self.index;
        let address = self.context_at(layout, index);
        self.block.read(memory, address, layout.context_cv).then_some(())?;
        (self.index, self.contexts_taken) = (index.wrapping_sub(1), self.contexts_taken.wrapping_add(1));
        let (head, caller_cop) = (self.block.at(0), self.block.at(layout.context_cop));
        if is_block_with_run_loop(head as u8) && !is_call(head as u8) {
            // Its statements are those of the frame around it, which is at the one that began the loop.
            self.cop = caller_cop;
            return Some(Step { ends_run_loop: true, ..Step::default() });
        }
        if !is_call(head as u8) {
            return Some(Step::default());
        }
        if index > self.top_call {
            // It is being pushed or popped, so the current statement may be the caller's or the callee's.
            if self.cop != caller_cop {
                self.cop = 0;
            }
            return Some(Step::default());
        }
        let mut step = self.call(memory, layout, head, caller_cop);
        // The last op of a block returns to nowhere too, but the block's own context stands for that loop.
        step.ends_run_loop = self.block.at(layout.context_return_op) == 0
            && (index == 0
                || !is_block_with_run_loop(member(memory, self.context_at(layout, self.index), 0)));
        // 5.32 gives a BEGIN block the compiler's one statement as its caller, and a nested `use` overwrites that. The
        // block's own statement is in the right file.
        let is_begin_block = self.stack_type == BEGIN_STACK && index == 1 && step.kind == Kind::Sub;
        if !is_begin_block {
            self.cop = caller_cop;
        }
        Some(step)
    }

    /// The frame of the context that was read last, which begins with the word `head`.
    #[inline(always)]
    fn call(&self, memory: &impl Memory, layout: &Layout, head: u64, caller_cop: u64) -> Step {
        /// An eval keeps the number of its op here.
        const OP_TYPE_BIT: u32 = 23;
        let mut step = Step { cop: self.cop, ..Step::default() };
        if head as u8 & context::TYPE != context::EVAL {
            (step.kind, step.subject) = (Kind::Sub, self.block.at(layout.context_cv));
            let is_innermost = self.contexts_taken == 1;
            if is_innermost && step.cop == caller_cop && !self.is_own_caller(memory, layout, step.subject) {
                (step.cop, step.line) = (0, AT_FIRST_LINE);
            }
        } else if step.cop != caller_cop {
            step.subject = self.block.at(layout.context_file_name);
            step.kind = match step.subject {
                0 => Kind::Eval,
                _ if head as u32 >> OP_TYPE_BIT == layout.dofile_op => Kind::Do,
                _ => Kind::Require,
            };
        }
        step
    }

    /// Only a sub that calls itself can be in the very statement that called it.
    #[inline(always)]
    fn is_own_caller(&self, memory: &impl Memory, layout: &Layout, cv: u64) -> bool {
        let outer = self.block.at(layout.context_outer_call) as i32;
        outer >= 0 && memory.word(self.context_at(layout, outer), layout.context_cv) == cv
    }

    #[inline(always)]
    fn context_at(&self, layout: &Layout, index: i32) -> u64 {
        self.contexts.wrapping_add(u64::from(index as u32) * u64::from(layout.context_bytes))
    }
}

/// Whether a context is a frame of its own.
#[inline(always)]
fn is_call(head: u8) -> bool {
    match head & context::TYPE {
        context::SUB => head & context::IN_LITERAL_REGEX == 0,
        context::FORMAT => true,
        context::EVAL => head & context::EVAL_BLOCK == 0,
        _ => false,
    }
}

/// Whether native code runs a context's ops in a loop of their own, up to the last one.
#[inline(always)]
fn is_block_with_run_loop(head: u8) -> bool {
    match head & context::TYPE {
        context::SORT_BLOCK | context::DEFER => true,
        context::SUB => head & (context::IN_REGEX | context::IN_LITERAL_REGEX) != 0,
        _ => false,
    }
}
