//! A function's samples by line, and those of the calls that were inlined into it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use crate::profile::{Function, Line};

/// Deeper inlining counts for the line that calls it. That bounds the recursion here.
const MAX_INLINED: usize = 256;

/// A block of code in a function. It does not change when the lines above the function do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// From the function's start line. LLVM lets it wrap around.
    offset: u16,
    discriminator: u32,
    /// The compiler gives the line 0 to code that it has merged from several lines.
    has_line: bool,
}

impl Place {
    pub fn of(line: &Line, function: &Function) -> Option<Self> {
        (function.start_line > 0).then(|| Self {
            offset: line.line.wrapping_sub(function.start_line) as u16,
            discriminator: base_discriminator(line.discriminator),
            has_line: line.line > 0,
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.discriminator {
            0 => write!(out, "{}", self.offset),
            discriminator => write!(out, "{}.{discriminator}", self.offset),
        }
    }
}

/// LLVM packs three numbers into DWARF's one, and looks samples up by the first. If that is 0 it takes one bit, which
/// is set. Otherwise a clear bit comes first, then five bits, then a flag that says whether seven more follow.
fn base_discriminator(packed: u32) -> u32 {
    let (is_zero, has_more) = (packed & 1 == 1, packed >> 6 & 1 == 1);
    let (low, high) = (packed >> 1 & 0x1f, packed >> 7 & 0x7f);
    match (is_zero, has_more) {
        (true, _) => 0,
        (false, true) => high << 5 | low,
        (false, false) => low,
    }
}

/// The name that the compiler knows the function by. `None` if the text could not hold it, and no compiler made it.
pub fn symbol(function: &Function) -> Option<&str> {
    let symbol = if function.system_name.is_empty() { &function.name } else { &function.system_name };
    // A version, and the marks of copies and parts, are added after the profile has been read.
    let ends = ["@", ".llvm.", ".part.", ".specialized.", ".cold."].map(|mark| symbol.find(mark));
    let symbol = &symbol[..ends.into_iter().flatten().min().unwrap_or(symbol.len())];
    let symbol = symbol.strip_suffix(".cold").unwrap_or(symbol);
    let is_plain = symbol.chars().all(|it| it.is_alphanumeric() || matches!(it, '_' | '$' | '.'));
    (is_plain && symbol.starts_with(|first: char| !first.is_ascii_digit())).then_some(symbol)
}

#[derive(Default)]
pub struct Body<'a> {
    /// With the inlined calls.
    pub total: u64,
    lines: BTreeMap<Place, Counts<'a>>,
    inlined: BTreeMap<(Place, &'a str), Body<'a>>,
}

#[derive(Default)]
struct Counts<'a> {
    samples: u64,
    /// The samples in the own code of each function that the line calls.
    callees: BTreeMap<&'a str, u64>,
}

impl<'a> Counts<'a> {
    /// A call runs as often as its line does, however long it takes. So the callees only share the line's samples.
    fn calls(&self) -> impl Iterator<Item = (&'a str, u64)> {
        let whole: u128 = self.callees.values().map(|&samples| u128::from(samples)).sum();
        let share =
            move |samples: u64| (u128::from(self.samples) * u128::from(samples)).div_ceil(whole) as u64;
        self.callees.iter().map(move |(&name, &samples)| (name, share(samples)))
    }
}

impl<'a> Body<'a> {
    /// A path starts with this function.
    pub fn add_samples(&mut self, path: &[(&'a str, Place)], samples: u64) {
        let counts = self.counts_at(path, samples);
        counts.samples = counts.samples.saturating_add(samples);
    }

    pub fn add_callee(&mut self, path: &[(&'a str, Place)], callee: &'a str, samples: u64) {
        let sum = self.counts_at(path, 0).callees.entry(callee).or_default();
        *sum = sum.saturating_add(samples);
    }

    /// Adds to the totals on the way.
    fn counts_at(&mut self, path: &[(&'a str, Place)], samples: u64) -> &mut Counts<'a> {
        let (mut body, mut place) = (self, path[0].1);
        for &(callee, place_in_callee) in path[1..].iter().take(MAX_INLINED) {
            body.total = body.total.saturating_add(samples);
            (body, place) = (body.inlined.entry((place, callee)).or_default(), place_in_callee);
        }
        body.total = body.total.saturating_add(samples);
        body.lines.entry(place).or_default()
    }

    pub fn in_prologue(&self) -> u64 {
        let prologue = Place { offset: 0, discriminator: 0, has_line: true };
        self.lines.get(&prologue).map_or(0, |counts| counts.samples)
    }

    pub fn add_calls_to(&self, sums: &mut BTreeMap<&'a str, u64>) {
        for (callee, calls) in self.lines.values().flat_map(Counts::calls) {
            let sum = sums.entry(callee).or_default();
            *sum = sum.saturating_add(calls);
        }
        self.inlined.values().for_each(|body| body.add_calls_to(sums));
    }

    pub fn write(&self, depth: usize, out: &mut impl Write) -> io::Result<()> {
        let indent = " ".repeat(depth);
        // LLVM would take a count of 0 for code that never runs. It works a missing one out from its neighbours.
        for (place, counts) in
            self.lines.iter().filter(|(place, counts)| place.has_line && counts.samples > 0)
        {
            write!(out, "{indent}{place}: {}", counts.samples)?;
            counts.calls().try_for_each(|(callee, calls)| write!(out, " {callee}:{calls}"))?;
            writeln!(out)?;
        }
        for ((place, callee), body) in self.inlined.iter().filter(|(_, body)| body.total > 0) {
            writeln!(out, "{indent}{place}: {callee}:{}", body.total)?;
            body.write(depth + 1, out)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_is_taken_from_a_packed_discriminator() {
        // The last three also say that the code was duplicated four times.
        let packed = [0, 2, 62, 0b1100_0000, 8 << 1 | 1, 8 << 7 | 6, 8 << 14 | 0b1100_0010];
        assert_eq!(packed.map(base_discriminator), [0, 1, 31, 32, 0, 3, 33]);
    }

    #[test]
    fn a_symbol_is_that_of_the_whole_function() {
        let symbol_of = |name: &str| symbol(&Function::named(name)).map(str::to_owned);
        for name in ["f", "f.cold", "f.cold.1", "f.llvm.123", "f@@V_1"] {
            assert_eq!(symbol_of(name).as_deref(), Some("f"));
        }
        assert_eq!(symbol_of("f.__uniq.12.llvm.3").as_deref(), Some("f.__uniq.12"));
        assert_eq!(["", "1f", "a b", "a:1", "[f]", "#f", "f\n"].map(symbol_of), [const { None }; 7]);
    }
}
