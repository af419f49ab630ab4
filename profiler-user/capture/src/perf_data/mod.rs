//! `perf.data` as a source of the pipeline, and as an output. Names come from this host's binaries and symbols.

mod files;
mod host;
mod kernel;
mod provenance;
mod read;
mod resolvable;
mod sample;
mod tasks;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use profiler_profiles::timeline::Timeline;
pub use read::read;
pub(crate) use sample::convert as convert_sample;
pub(crate) use tasks::{TaskNames, Tasks};

/// perf reads binaries and the kernel's symbols from this host. The file carries all other names itself.
pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(256 << 10, out);
    profiler_profiles::formats::perf_data::write(parts, &resolvable::examine(parts), &mut out)?;
    out.flush()
}
