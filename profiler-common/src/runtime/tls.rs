//! Finding a thread's copy of a thread-local variable, from the thread pointer.
//!
//! User space makes a [`ThreadLocal`] once for each binary, and a runtime keeps it in its settings. What a thread has
//! stored there is untrusted, so the runtime must check what it points to.

use bytemuck::{Pod, Zeroable};

use super::Memory;

/// The ELF TLS access models. Each says what the dynamic linker has put in [`ThreadLocal::slot`].
pub mod model {
    /// The variable is in the executable, at a fixed distance from the thread pointer. There is no slot.
    pub const LOCAL_EXEC: u32 = 1;
    /// The slot holds that distance.
    pub const INITIAL_EXEC: u32 = 2;
    /// The slot holds the arguments of `__tls_get_addr`: a module's number, and an offset in its block.
    pub const DYNAMIC: u32 = 3;
    /// TLSDESC: the slot holds a function, and then either a distance or the address of those two arguments.
    pub const DESCRIPTOR: u32 = 4;
}

/// One variable of one binary. If it is all zeros, no thread has it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct ThreadLocal {
    /// The ELF address of an entry in the global offset table.
    pub slot: u64,
    /// Added, wrapping, to what the slot leads to.
    pub offset: u64,
    /// One of [`model`].
    pub model: u32,
    pub abi: ThreadAbi,
}

/// What decides where the C library keeps things around the thread pointer. Each is 0 or 1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct ThreadAbi {
    pub is_arm64: u16,
    pub is_musl: u16,
}

impl ThreadLocal {
    /// The word that the thread holds in the variable; 0 if it cannot be read. `load_bias` is that of its binary.
    #[inline(always)]
    pub fn read(&self, memory: &impl Memory, load_bias: u64, thread_pointer: u64) -> u64 {
        self.address(memory, load_bias, thread_pointer).map_or(0, |address| memory.word(address, 0))
    }

    /// `None` if the thread has no copy yet. One in a library from `dlopen` is made at its first use.
    #[inline(always)]
    pub fn address(&self, memory: &impl Memory, load_bias: u64, thread_pointer: u64) -> Option<u64> {
        /// No heap lies below this, and no static TLS block is as large.
        const LOWEST_POINTER: i64 = 4 << 20;
        if thread_pointer == 0 {
            return None;
        }
        let start = thread_pointer.wrapping_add(self.offset);
        let mut arguments = load_bias.wrapping_add(self.slot);
        match self.model {
            model::LOCAL_EXEC => return Some(start),
            model::INITIAL_EXEC => return Some(start.wrapping_add(memory.word(arguments, 0))),
            model::DYNAMIC => {}
            model::DESCRIPTOR => {
                arguments = memory.word(arguments, 8);
                if (arguments as i64) < LOWEST_POINTER {
                    return Some(start.wrapping_add(arguments));
                }
            }
            _ => return None,
        }
        let block = self.abi.block(memory, thread_pointer, memory.word(arguments, 0))?;
        Some(block.wrapping_add(memory.word(arguments, 8)).wrapping_add(self.offset))
    }
}

impl ThreadAbi {
    /// A module's block of variables, from the thread's dynamic thread vector (DTV).
    #[inline(always)]
    fn block(self, memory: &impl Memory, thread_pointer: u64, module: u64) -> Option<u64> {
        /// What glibc has there until the block is allocated.
        const UNALLOCATED: u64 = u64::MAX;
        let place = match (self.is_arm64, self.is_musl) {
            (0, _) => 8,
            (_, 0) => 0,
            _ => -8,
        };
        let vector = memory.word(thread_pointer.wrapping_add_signed(place), 0);
        // glibc's entries are two words each, and the vector's length is in the one before the first.
        let (length_at, entry_bytes) =
            if self.is_musl == 0 { (vector.wrapping_sub(16), 16) } else { (vector, 8) };
        if module == 0 || module > memory.word(length_at, 0) {
            return None;
        }
        let block = memory.word(vector.wrapping_add(module.wrapping_mul(entry_bytes)), 0);
        (block != 0 && block != UNALLOCATED).then_some(block)
    }

    /// What `pthread_getspecific` would give the thread; 0 if that cannot be read. With glibc, it is only for a
    /// process's first 32 keys. With musl, it is for 1.2.2 and later.
    #[inline(always)]
    pub fn pthread_specific(self, memory: &impl Memory, thread_pointer: u64, key: u32) -> u64 {
        if self.is_musl != 0 {
            let place = if self.is_arm64 == 0 { 0x80 } else { -0x58 };
            let values = memory.word(thread_pointer.wrapping_add_signed(place), 0);
            return if key < 128 { memory.word(values, key.wrapping_mul(8)) } else { 0 };
        }
        match self.glibc_values(memory, thread_pointer) {
            // Each value follows a sequence number.
            Some(values) if key < 32 => memory.word(values, key.wrapping_mul(16).wrapping_add(8)),
            _ => 0,
        }
    }

    /// `specific_1stblock` in glibc's `struct pthread`. The member after it points to it, which proves a guess right.
    #[inline(always)]
    fn glibc_values(self, memory: &impl Memory, thread_pointer: u64) -> Option<u64> {
        const BYTES: u32 = 32 * 16;
        let is_right = |values: &u64| memory.word(*values, BYTES) == *values;
        if self.is_arm64 == 0 {
            return Some(thread_pointer.wrapping_add(0x310)).filter(is_right);
        }
        // There the structure ends at the thread pointer, and its size differs between releases.
        (0..16u64).map(|step| thread_pointer.wrapping_sub(0x5e0 + 16 * step)).find(is_right)
    }
}
