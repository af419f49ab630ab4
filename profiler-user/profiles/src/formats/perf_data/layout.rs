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
    pub use perf_event_open_sys::bindings::{
        PERF_RECORD_COMM as COMM, PERF_RECORD_EXIT as EXIT, PERF_RECORD_FORK as FORK,
        PERF_RECORD_KSYMBOL as KSYMBOL, PERF_RECORD_LOST as LOST, PERF_RECORD_LOST_SAMPLES as LOST_SAMPLES,
        PERF_RECORD_MMAP as MMAP, PERF_RECORD_MMAP2 as MMAP2, PERF_RECORD_SAMPLE as SAMPLE,
    };

    // These come from the perf tool, so no header of the kernel has them.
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
    pub use perf_event_open_sys::bindings::{
        PERF_SAMPLE_ADDR as ADDR, PERF_SAMPLE_BRANCH_STACK as BRANCH_STACK,
        PERF_SAMPLE_CALLCHAIN as CALLCHAIN, PERF_SAMPLE_CPU as CPU, PERF_SAMPLE_ID as ID,
        PERF_SAMPLE_IDENTIFIER as IDENTIFIER, PERF_SAMPLE_IP as IP, PERF_SAMPLE_PERIOD as PERIOD,
        PERF_SAMPLE_RAW as RAW, PERF_SAMPLE_READ as READ, PERF_SAMPLE_REGS_USER as REGS_USER,
        PERF_SAMPLE_STACK_USER as STACK_USER, PERF_SAMPLE_STREAM_ID as STREAM_ID, PERF_SAMPLE_TID as TID,
        PERF_SAMPLE_TIME as TIME,
    };
}

pub mod attr {
    pub use perf_event_open_sys::bindings::{
        PERF_TYPE_HARDWARE as HARDWARE, PERF_TYPE_RAW as RAW, PERF_TYPE_SOFTWARE as SOFTWARE,
    };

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
    pub use perf_event_open_sys::bindings::{
        PERF_CONTEXT_KERNEL as KERNEL, PERF_CONTEXT_MAX as LOWEST, PERF_CONTEXT_USER as USER,
    };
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
