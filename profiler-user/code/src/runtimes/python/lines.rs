//! From a place in a code object to its line.

use profiler_common::runtime::python::Part;

/// Where each stretch of instructions ends, in bytes, with its line; 0 for none.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Lines(Box<[(u32, u32)]>);

impl Lines {
    /// From `co_linetable`, or `co_lnotab` before 3.10, of which the end may be missing.
    pub fn parse(table: &[u8], first_line: u32, minor: u32) -> Self {
        // What has not begun to run is on the first line.
        let mut stretches = vec![(0, first_line)];
        let (mut end, mut line) = (0u32, first_line);
        let mut add = |bytes: u32, step: Option<i32>| {
            (end, line) = (end.saturating_add(bytes), line.wrapping_add_signed(step.unwrap_or(0)));
            let line = step.map_or(0, |_| line);
            stretches.pop_if(|last| last.1 == line);
            stretches.push((end, line));
        };
        if minor < 10 {
            // Each pair's step is for what comes after its bytes, and the last line lasts to the end.
            let mut pending = 0;
            for &[bytes, step] in table.as_chunks().0 {
                add(bytes.into(), Some(pending));
                pending = (step as i8).into();
            }
            if table.len() < Part::Lines.max_bytes() {
                add(u32::MAX, Some(pending));
            }
        } else if minor == 10 {
            for &[bytes, step] in table.as_chunks().0 {
                add(bytes.into(), Some((step as i8).into()).filter(|&step| step != -128));
            }
        } else {
            // Only an entry's first byte has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let step = match entry[0] >> 3 & 15 {
                    0..=9 => Some(0),
                    form @ 10..=12 => Some(i32::from(form) - 10),
                    13 | 14 => signed_number(&entry[1..]),
                    _ => None,
                };
                add(2 * (u32::from(entry[0] & 7) + 1), step);
            }
        }
        Self(stretches.into())
    }

    pub fn at(&self, position: i32) -> u32 {
        let index = self.0.partition_point(|&(end, _)| i64::from(end) <= position.into());
        self.0.get(index).map_or(0, |&(_, line)| line)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// Six bits a byte, low ones first, with the sign in the lowest.
fn signed_number(bytes: &[u8]) -> Option<i32> {
    let length = bytes.iter().take(5).position(|byte| byte & 0x40 == 0)? + 1;
    let number = bytes[..length].iter().rev().fold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_table_give_lines_gaps_and_steps_back() {
        let positions = [-2, 0, 2, 4, 6, 8, 10, 12];
        let old = Lines::parse(&[4, 1, 2, 0x80, 0, 127, 2, 73, 4, 0xff], 10, 10);
        assert_eq!(positions.map(|at| old.at(at)), [10, 11, 11, 0, 211, 210, 210, 0]);
        let new = Lines::parse(&[0xd9, 0, 5, 0xf8, 0xf0, 0x50, 6, 0, 1, 1, 0xe8, 3, 0x80, 0x11], 10, 11);
        assert_eq!(positions.map(|at| new.at(at)), [10, 11, 11, 0, 211, 210, 210, 0]);
    }

    #[test]
    fn the_oldest_kind_of_table_ends_before_its_last_line() {
        let lines = Lines::parse(&[0, 1, 4, 127, 0, 73, 2, 0xff], 10, 9);
        assert_eq!([-1, 0, 2, 4, 6, 900].map(|at| lines.at(at)), [10, 11, 11, 211, 210, 210]);
    }

    #[test]
    fn any_bytes_make_a_table() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..2000 {
            let table: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            let first_line = random.u32(..);
            assert_eq!(Lines::parse(&table, first_line, 9 + round % 3).at(-1), first_line);
        }
    }
}
