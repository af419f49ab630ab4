//! What the system calls that manage memory do to a process's pages.

use bytemuck::{Pod, Zeroable};

const MAP_FIXED: u64 = 0x10;
const MADV_DONTNEED: u32 = 4;
const MADV_POPULATE_WRITE: u32 = 23;
const MADV_DONTNEED_LOCKED: u32 = 24;
const MADV_GUARD_INSTALL: u32 = 102;
/// A result from here on is a negated `errno`.
const FIRST_ERROR: u64 = -4095i64 as u64;

/// A range of addresses. It is empty unless its end is above its start.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// The whole pages that hold so many bytes from `start` on. The size of a page is a power of two.
    #[inline(always)]
    pub fn of_pages(start: u64, bytes: u64, page_bytes: u64) -> Self {
        let mask = page_bytes.wrapping_sub(1);
        Self { start: start & !mask, end: start.wrapping_add(bytes).wrapping_add(mask) & !mask }
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Mmap,
    Munmap,
    Mremap,
    Madvise,
    Brk,
    /// `mlock`, `mlock2` and `mprotect`, which populate memory that is locked.
    Lock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    /// The pages at `from` are now at `to`, as far as that reaches.
    pub from: Span,
    pub to: Span,
    /// Where the pages are that the call has allocated, if it has.
    pub populated: Span,
}

impl Call {
    #[inline(always)]
    pub fn on_x86_64(number: u32) -> Option<Self> {
        Self::among(number, [9, 11, 25, 28, 12, 149, 325, 10])
    }

    #[inline(always)]
    pub fn on_arm64(number: u32) -> Option<Self> {
        Self::among(number, [222, 215, 216, 233, 214, 228, 284, 226])
    }

    #[inline(always)]
    fn among(number: u32, numbers: [u32; 8]) -> Option<Self> {
        let [mmap, munmap, mremap, madvise, brk, mlock, mlock2, mprotect] = numbers;
        match number {
            _ if number == mmap => Some(Self::Mmap),
            _ if number == munmap => Some(Self::Munmap),
            _ if number == mremap => Some(Self::Mremap),
            _ if number == madvise => Some(Self::Madvise),
            _ if number == brk => Some(Self::Brk),
            _ if number == mlock || number == mlock2 || number == mprotect => Some(Self::Lock),
            _ => None,
        }
    }

    /// `allocated` is the bytes that the call has allocated. What `brk` gives back follows from the program break.
    #[inline(always)]
    pub fn effect(self, arguments: [u64; 4], result: u64, allocated: u64, page_bytes: u64) -> Effect {
        let [address, bytes, third, fourth] = arguments;
        let span = |start, bytes| Span::of_pages(start, bytes, page_bytes);
        let mut effect = Effect::default();
        match self {
            _ if result >= FIRST_ERROR => {}
            Self::Mmap => {
                effect.populated = span(result, bytes);
                if fourth & MAP_FIXED != 0 {
                    effect.from = effect.populated;
                }
            }
            Self::Munmap => effect.from = span(address, bytes),
            Self::Mremap => {
                (effect.from, effect.to) = (span(address, bytes), span(result, third));
                effect.populated = Span { start: span(result, bytes).end, end: effect.to.end };
            }
            Self::Madvise => match third as u32 {
                MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_GUARD_INSTALL => {
                    effect.from = span(address, bytes)
                }
                MADV_POPULATE_WRITE => effect.populated = span(address, bytes),
                _ => {}
            },
            Self::Brk => {
                let end = span(result, 0).end;
                effect.populated = Span { start: end.wrapping_sub(allocated), end };
            }
            Self::Lock => effect.populated = span(address, bytes),
        }
        effect
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(call: Call, arguments: [u64; 4], result: u64) -> [(u64, u64); 3] {
        let Effect { from, to, populated } = call.effect(arguments, result, 0x2000, 0x1000);
        [from, to, populated].map(|span| if span.bytes() == 0 { NONE } else { (span.start, span.end) })
    }

    const NONE: (u64, u64) = (0, 0);

    #[test]
    fn only_a_call_that_succeeds_and_drops_pages_gives_them_back() {
        const MADV_FREE: u64 = 8;
        let pages = (0x1000, 0x3000);
        assert_eq!(effect(Call::Munmap, [0x1000, 0x1001, 0, 0], 0), [pages, NONE, NONE]);
        assert_eq!(effect(Call::Munmap, [0x1000, 0x1001, 0, 0], -22i64 as u64), [NONE; 3]);
        assert_eq!(effect(Call::Madvise, [0x1000, 0x2000, 4, 0], 0), [pages, NONE, NONE]);
        assert_eq!(effect(Call::Madvise, [0x1000, 0x2000, MADV_FREE, 0], 0), [NONE; 3]);
        assert_eq!(effect(Call::Mmap, [0, 0x2000, 3, 0x22], 0x1000), [NONE, NONE, pages]);
        assert_eq!(effect(Call::Mmap, [0x1000, 0x2000, 3, 0x32], 0x1000), [pages, NONE, pages]);
    }

    #[test]
    fn memory_that_grows_is_populated_only_in_its_new_part() {
        let moved = effect(Call::Mremap, [0x1000, 0x1000, 0x3000, 1], 0x8000);
        assert_eq!(moved, [(0x1000, 0x2000), (0x8000, 0xb000), (0x9000, 0xb000)]);
        assert_eq!(effect(Call::Mremap, [0x1000, 0x3000, 0x1000, 0], 0x1000)[2], NONE);
        assert_eq!(effect(Call::Brk, [0x4800, 0, 0, 0], 0x4800), [NONE, NONE, (0x3000, 0x5000)]);
    }
}
