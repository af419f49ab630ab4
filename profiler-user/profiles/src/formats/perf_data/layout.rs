//! The format's numbers, and reading its fields with bounds.

use anyhow::{Context, Result};

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const BIG_ENDIAN_MAGIC: &[u8; 8] = b"2ELIFREP";
pub const FILE_HEADER_BYTES: u64 = 104;
pub const PIPE_HEADER_BYTES: u64 = 16;
/// Starts the version that our own files give.
pub const WRITER: &str = "profiler ";
/// In a symbol's flags, we put one more than the index of its kind of code here, or 0 if it has none.
pub const KIND_SHIFT: u16 = 8;

pub mod record {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const KSYMBOL: u32 = 17;
    /// From here on they come from perf, not from the kernel.
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

pub mod misc {
    pub const MODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    /// On a name it means `exec`, on a fork that perf made it up, and on a mapping that it holds data.
    pub const SPECIAL: u16 = 1 << 13;
    pub const MAP_HAS_BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_HAS_SIZE: u16 = 1 << 15;
}

/// What a sample holds.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

pub mod attr {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const RAW: u32 = 4;
    pub const FREQ: u64 = 1 << 10;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
}

pub mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OS_RELEASE: u64 = 4;
    pub const VERSION: u64 = 5;
    pub const ARCH: u64 = 6;
    pub const EVENT_DESC: u64 = 12;
    pub const DIR_FORMAT: u64 = 24;
    pub const CLOCK_DATA: u64 = 29;
    pub const READ: [u64; 8] =
        [BUILD_ID, HOSTNAME, OS_RELEASE, VERSION, ARCH, EVENT_DESC, DIR_FORMAT, CLOCK_DATA];
}

/// Entries of a call chain that say where the next ones ran.
pub mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    pub const LOWEST: u64 = -4095i64 as u64;
}

pub fn is_perf_data(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(BIG_ENDIAN_MAGIC)
}

pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, bytes: u64) -> Result<&'a [u8]> {
        self.0.split_off(..bytes as usize).context("a record is too short for what it holds")
    }

    pub fn words(&mut self, count: u64) -> Result<&'a [[u8; 8]]> {
        Ok(self.take(count.saturating_mul(8))?.as_chunks().0)
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(u16::from_le_bytes(self.take(2)?.try_into()?))
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take(4)?.try_into()?))
    }

    pub fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(8)?.try_into()?))
    }

    /// Up to the next zero, or all the rest.
    pub fn text(&mut self) -> &'a [u8] {
        let (text, rest) = self.0.split_at(memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        text
    }

    /// With its padded length before it.
    pub fn counted_text(&mut self) -> Result<String> {
        let length = self.u32()?;
        Ok(String::from_utf8_lossy(Fields(self.take(length.into())?).text()).into())
    }
}
