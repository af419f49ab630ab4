//! What user space is told about an interpreted function. It is copied at the sample, since the function may be freed
//! before it is named.

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use super::Memory;

/// Where a string's or a table's bytes are in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Text {
    pub address: u64,
    pub bytes: u64,
}

impl Text {
    /// A longer name or path is cut.
    pub const MAX_NAME_BYTES: u64 = 2048;

    #[inline(always)]
    pub fn name(address: u64, bytes: u64) -> Self {
        Self { address, bytes: bytes.min(Self::MAX_NAME_BYTES) }
    }
}

/// Each runtime says what its numbers and texts mean. It leaves those that it does not use at zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Facts {
    pub numbers: [u64; 8],
    /// Only the last one in use may be longer than a name.
    pub texts: [Text; Facts::TEXTS],
}

impl Facts {
    pub const TEXTS: usize = 5;

    /// Takes a [`Description`] apart. A text is `None` if it is not in use, or could not be read.
    pub fn parse(description: &[u8]) -> Option<(Self, [Option<&[u8]>; Self::TEXTS])> {
        let (facts, mut rest) = description.split_at_checked(size_of::<Self>())?;
        let facts: Self = pod_read_unaligned(facts);
        let texts =
            facts.texts.map(|text| rest.split_off(..text.bytes as usize).filter(|_| text.address != 0));
        Some((facts, texts))
    }
}

/// The facts, and then the bytes of their texts.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Description {
    pub facts: Facts,
    bytes: [u8; Description::MAX_COPIED_BYTES],
}

impl Description {
    /// A longer table is cut.
    pub const MAX_TEXT_BYTES: usize = 16384;
    pub const MAX_COPIED_BYTES: usize =
        (Facts::TEXTS - 1) * Text::MAX_NAME_BYTES as usize + Self::MAX_TEXT_BYTES;

    /// Copies one text to the place after `used` bytes, and returns how many are then used.
    #[inline(always)]
    pub fn copy_text(&mut self, memory: &impl Memory, index: usize, used: u64) -> u64 {
        const LAST_START: usize = Description::MAX_COPIED_BYTES - Description::MAX_TEXT_BYTES;
        let Some(text) = self.facts.texts.get_mut(index) else { return used };
        let start = memory.bounded(used, LAST_START);
        let bytes = memory.bounded(text.bytes, Self::MAX_TEXT_BYTES);
        text.bytes = bytes as u64;
        if text.address == 0
            || start as u64 != used
            || !memory.read(text.address, &mut self.bytes[start..][..bytes])
        {
            *text = Text::default();
        }
        used + text.bytes
    }

    /// Copies every text, and returns what a BPF program would send.
    pub fn complete(&mut self, memory: &impl Memory) -> &[u8] {
        let used = (0..Facts::TEXTS).fold(0, |used, index| self.copy_text(memory, index, used));
        &bytes_of(self)[..size_of::<Facts>() + used as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_arrives_whole_or_cut_or_not_at_all() {
        let mut memory = [b'x'; 20000];
        memory[1..8].copy_from_slice(b"pay.txt");
        let mut description = Description::zeroed();
        description.facts.numbers[0] = 12;
        description.facts.texts = [(1, 3), (19999, 2), (4, 0), (8, u64::MAX), (1, 7)]
            .map(|(address, bytes)| Text { address, bytes });
        let (facts, texts) = Facts::parse(description.complete(&&memory[..])).unwrap();
        assert_eq!(facts.numbers[0], 12);
        assert_eq!(texts, [Some(&b"pay"[..]), None, Some(b""), Some(&[b'x'; 16384]), None]);
        assert!(Facts::parse(b"short").is_none());
    }
}
