//! Where one build of Perl keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtime::tls::{ThreadAbi, ThreadLocal};
use crate::runtime::{Memory, member};

/// What is needed to read the frames of one binary that holds Perl.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Interpreter {
    /// `PL_current_context`, which a threaded Perl has from 5.36 on.
    pub current: ThreadLocal,
    /// The ELF address of `PL_thr_key`, the key of each thread's interpreter. It is 0 in an unthreaded build.
    pub key: u64,
    pub abi: ThreadAbi,
    pub layout: Layout,
}

impl Interpreter {
    #[inline(always)]
    pub fn is_threaded(&self) -> bool {
        self.key != 0
    }

    /// The address that the interpreter's variables are relative to. `None` if the thread has no interpreter.
    #[inline(always)]
    pub fn variables(&self, memory: &impl Memory, load_bias: u64, thread_pointer: u64) -> Option<u64> {
        if !self.is_threaded() {
            return Some(load_bias);
        }
        let address = if self.current.model != 0 {
            self.current.read(memory, load_bias, thread_pointer)
        } else {
            self.abi.pthread_specific(
                memory,
                thread_pointer,
                member(memory, load_bias.wrapping_add(self.key), 0),
            )
        };
        (address != 0).then_some(address)
    }
}

/// The offsets of members, under the names that Perl's headers give their structures, and a few constants.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The 36 of 5.36.
    pub minor: u32,
    /// `PL_curcop`, the statement that is running. In an unthreaded build this is its ELF address.
    pub current_cop: u32,
    /// Likewise for `PL_curstackinfo`, the innermost stack of contexts.
    pub current_stack: u32,
    pub stack_contexts: u32,
    pub stack_previous: u32,
    /// The index of the innermost context.
    pub stack_top: u32,
    /// The index of the innermost sub, format or eval that is fully pushed.
    pub stack_top_call: u32,
    pub stack_type: u32,
    pub context_bytes: u32,
    /// The statement that entered the context.
    pub context_cop: u32,
    pub context_return_op: u32,
    /// The index of the next sub, format or eval further out.
    pub context_outer_call: u32,
    pub context_cv: u32,
    /// What `require` or `do` was given.
    pub context_file_name: u32,
    pub op_type: u32,
    pub cop_line: u32,
    /// In an unthreaded build it is a glob, whose name is the path after two more characters.
    pub cop_file: u32,
    pub sv_flags: u32,
    pub sv_value: u32,
    pub string_length: u32,
    pub cv_stash: u32,
    pub cv_start: u32,
    /// A glob, or the name itself if the flags say so.
    pub cv_name: u32,
    pub cv_file: u32,
    pub cv_flags: u32,
    pub cv_depth: u32,
    pub gv_name: u32,
    pub gv_stash: u32,
    pub hv_last_bucket: u32,
    /// Where a stash's name is in its body. It is 0 before 5.36, where the name follows the buckets.
    pub hv_aux: u32,
    pub aux_name_count: u32,
    /// The numbers of two ops. They are 0 in the table, and come from each binary's own list of ops.
    pub nextstate_op: u32,
    pub dofile_op: u32,
}
