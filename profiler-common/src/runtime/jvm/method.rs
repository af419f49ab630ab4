//! From a `Method` to what it is called.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::token::Token;
use super::vm::Vm;
use crate::hash::mix;
use crate::runtime::{Memory, member};

/// The addresses of a method's parts.
#[derive(Clone, Copy)]
pub struct Method {
    pub const_method: u64,
    pub pool: u64,
    pub class: u64,
    pub class_name: u64,
    /// 0 if it could not be read, like the next.
    pub name: u64,
    /// Of the class's name.
    symbol_hash: u64,
}

/// All that an interpreted frame needs of its method.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Outline {
    pub bytecodes: u64,
    pub length: u32,
    pub check: u32,
}

impl Method {
    /// `None` if the pointers from this address lead nowhere.
    #[inline(always)]
    pub fn read(memory: &(impl Memory + ?Sized), vm: &Vm, address: u64) -> Option<Self> {
        let offsets = &vm.offsets;
        let const_method = memory.word(address, offsets.method_const);
        let pool = memory.word(const_method, offsets.const_method_pool);
        let class = memory.word(pool, offsets.pool_holder);
        let class_name = memory.word(class, offsets.class_name);
        let name = Self::constant(memory, vm, pool, member(memory, const_method, offsets.const_method_name));
        let symbol_hash = hash_symbol(memory, vm, class_name);
        (class_name != 0).then_some(Self { const_method, pool, class, class_name, name, symbol_hash })
    }

    /// An unloaded class's addresses are reused. This tells its method from the one that comes to lie there.
    #[inline(always)]
    pub fn check(&self) -> u32 {
        mix(mix(mix(self.symbol_hash, self.class_name), self.name), self.const_method) as u32
            & Token::CHECK_MASK
    }

    /// Whether it is the method that had this check. The kernel cannot read a page of the shared class archive that the
    /// JVM has never touched, so a check may lack the parts that running a method does not need.
    pub fn had_check(&self, check: u32) -> bool {
        let parts = [(self.name, self.symbol_hash), (self.name, 0), (0, self.symbol_hash), (0, 0)];
        parts.into_iter().any(|(name, symbol_hash)| Self { name, symbol_hash, ..*self }.check() == check)
    }

    /// An entry of a constant pool.
    #[inline(always)]
    pub fn constant(memory: &(impl Memory + ?Sized), vm: &Vm, pool: u64, index: u16) -> u64 {
        memory.word(pool, vm.offsets.pool_size.wrapping_add(8 * u32::from(index)))
    }

    #[inline(always)]
    pub(super) fn outline(&self, memory: &(impl Memory + ?Sized), vm: &Vm) -> Outline {
        let (bytecodes, length) = self.bytecodes(memory, vm);
        Outline { bytecodes, length: length.into(), check: self.check() }
    }

    /// Where its bytecodes start, and how many bytes they take. A native method has none.
    #[inline(always)]
    pub fn bytecodes(&self, memory: &(impl Memory + ?Sized), vm: &Vm) -> (u64, u16) {
        let start = self.const_method.wrapping_add(vm.offsets.const_method_size.into());
        (start, member(memory, self.const_method, vm.offsets.const_method_code_size))
    }
}

/// 0 if it cannot be read. A symbol's 16 random bits alone would repeat among a few hundred classes, so the end of its
/// text counts too.
#[inline(always)]
fn hash_symbol(memory: &(impl Memory + ?Sized), vm: &Vm, symbol: u64) -> u64 {
    let (offsets, mut tail) = (&vm.offsets, [0u64; 6]);
    let [random, length] =
        [offsets.symbol_hash, offsets.symbol_length].map(|at| u64::from(member::<u16>(memory, symbol, at)));
    let bytes = memory.bounded(length, size_of_val(&tail));
    let start =
        symbol.wrapping_add(offsets.symbol_body.into()).wrapping_add(length).wrapping_sub(bytes as u64);
    if length == 0 || !memory.read(start, &mut bytes_of_mut(&mut tail)[..bytes]) {
        return 0;
    }
    tail.into_iter().fold(mix(0, random << 16 | length), mix)
}
