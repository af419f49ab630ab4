//! The processors whose programs can be unwound, and what is read from the one that this runs on.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    pub const OURS: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    pub fn of_elf_machine(machine: u16) -> Option<Self> {
        match machine {
            object::elf::EM_X86_64 => Some(Self::X86_64),
            object::elf::EM_AARCH64 => Some(Self::Arm64),
            _ => None,
        }
    }

    /// As `uname -m` prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

/// The bits of a user code address that pointer authentication leaves alone.
pub fn address_mask() -> u64 {
    cfg_select! {
        target_arch = "aarch64" => {
            // Bit 55 says that it is the kernel's.
            let mut address = (1u64 << 55) - 1;
            // SAFETY: this is XPACLRI, which changes only x30, and nothing where the processor lacks it.
            unsafe { std::arch::asm!("hint #7", inout("x30") address, options(nomem, nostack)) };
            address
        }
        _ => u64::MAX,
    }
}

/// A counter that runs at a constant rate.
#[inline]
pub fn cycles() -> u64 {
    cfg_select! {
        target_arch = "aarch64" => {
            let count;
            // SAFETY: Linux lets every program read this register.
            unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack)) };
            count
        }
        _ => {
            // SAFETY: every x86-64 processor has the instruction.
            unsafe { std::arch::x86_64::_rdtsc() }
        }
    }
}
