//! The kernel's list of symbols, as `/proc/kallsyms` prints it. blazesym searches it.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};
use rustix::fs::{MemfdFlags, memfd_create};

/// Marks the padding before a function.
pub const PADDING: &str = "__pfx_";

pub struct List {
    symbolizer: Symbolizer,
    /// The lines that list functions. blazesym would also take data, padding and Arm's `$x` for functions.
    functions: File,
    /// How much higher the kernel lay when it ran.
    shift: u64,
    /// The addresses of the kernel's own code, without its modules.
    pub core: Range<u64>,
}

// SAFETY: the symbolizer's reference counts are not atomic, but every reference is inside it and moves with it.
unsafe impl Send for List {}

impl List {
    pub fn read(kallsyms: impl BufRead, shift: u64) -> io::Result<Self> {
        let mut functions = BufWriter::new(File::from(memfd_create("kallsyms", MemfdFlags::CLOEXEC)?));
        let (mut core, mut previous_start) = (0..0, 0);
        for line in kallsyms.split(b'\n') {
            let line = line?;
            match code_symbol(str::from_utf8(&line).unwrap_or_default()) {
                Some((start, "_stext")) => core.start = start.wrapping_add(shift),
                Some((start, "_etext")) => core.end = start.wrapping_add(shift),
                Some((_, name)) if name.starts_with(PADDING) || name.starts_with('$') => {}
                // The kernel lists the best of several aliases first.
                Some((start, name)) if start != previous_start => {
                    previous_start = start;
                    writeln!(functions, "{start:x} t {name}")?;
                }
                _ => {}
            }
        }
        Ok(Self { symbolizer: Symbolizer::new(), functions: functions.into_inner()?, shift, core })
    }

    /// The name and the start of the last function that starts at or before an address.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let path = PathBuf::from(format!("/proc/self/fd/{}", self.functions.as_raw_fd()));
        let kernel = Kernel { kallsyms: path.into(), vmlinux: MaybeDefault::None, ..Kernel::default() };
        let address = Input::AbsAddr(address.wrapping_sub(self.shift));
        let symbol = self.symbolizer.symbolize_single(&Source::Kernel(kernel), address).ok()?.into_sym()?;
        Some((symbol.name.into(), symbol.addr.wrapping_add(self.shift)))
    }
}

/// Where the kernel's own code starts, which is near the top of the list; 0 if that is hidden.
pub fn core_start(kallsyms: impl BufRead) -> u64 {
    let start =
        |line: String| code_symbol(&line).filter(|&(_, name)| name == "_stext").map(|(start, _)| start);
    kallsyms.lines().map_while(Result::ok).find_map(start).unwrap_or(0)
}

fn code_symbol(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
    // On arm64 the end of the code counts as data.
    let is_code = matches!(kind, "t" | "T" | "w" | "W") || name == "_etext";
    is_code.then_some((u64::from_str_radix(start, 16).ok()?, name))
}
