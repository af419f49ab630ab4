//! The two kinds of line that `perf script` prints. `--fields` can leave out any part of either.

/// `comm pid/tid [cpu] seconds: period event: rest`
#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    /// The command and the ids, as they stand.
    pub task: &'a [u8],
    pub time_ns: Option<u64>,
    pub period: Option<i64>,
    /// Without its last colon; empty if there is none.
    pub event: &'a [u8],
    /// The sampled frame if there is no call chain, or a tracepoint's arguments.
    pub rest: &'a [u8],
}

/// `address symbol+0xoffset (binary)`
#[derive(Debug, PartialEq)]
pub struct FrameLine<'a> {
    pub address: u64,
    pub symbol: &'a [u8],
    pub binary: Option<&'a [u8]>,
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// What comes before the last word, and that word.
pub fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (rest, word) = text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |at| at + 1));
    (rest.trim_ascii_end(), word)
}

fn number(word: &[u8], radix: u32) -> Option<u64> {
    let digit = |sum: u64, byte: &u8| {
        sum.checked_mul(radix.into())?.checked_add(char::from(*byte).to_digit(radix)?.into())
    };
    word.iter().try_fold(0, digit).filter(|_| !word.is_empty())
}

/// `12`, `12/13` or `-1`.
pub fn is_ids(word: &[u8]) -> bool {
    word.split(|&byte| byte == b'/').all(|id| id == b"-1" || number(id, 10).is_some())
}

fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', digits @ .., b']'] if is_ids(digits))
}

fn time_ns(word: &[u8]) -> Option<u64> {
    let word = word.strip_suffix(b":")?;
    let (seconds, fraction) = word.split_at(word.iter().position(|&byte| byte == b'.')?);
    let scale = 10_u64.pow(9_u32.checked_sub(fraction.len() as u32 - 1)?);
    number(seconds, 10)?.checked_mul(1_000_000_000)?.checked_add(number(&fraction[1..], 10)? * scale)
}

/// Drops the CPU, and the letters that `--fields +misc` puts behind it.
fn task(text: &[u8]) -> &[u8] {
    let (before, word) = last_word(text);
    let is_misc = word.len() < 3 && word.iter().all(|byte| b"KUHGg".contains(byte));
    let text =
        if is_misc && (is_cpu(last_word(before).1) || is_ids(last_word(before).1)) { before } else { text };
    Some(last_word(text)).filter(|(_, word)| is_cpu(word)).map_or(text, |(before, _)| before)
}

impl<'a> Header<'a> {
    /// A line with a time or an event. One with neither is known only by its place.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let ends_word = |&at: &usize| line.get(at + 1).is_none_or(u8::is_ascii_whitespace);
        let cuts = || {
            let colons = memchr::memchr_iter(b':', line).filter(ends_word).take(4);
            colons.map(|at| (last_word(&line[..=at]), line[at + 1..].trim_ascii_start()))
        };
        if let Some((before, time, rest)) =
            cuts().find_map(|((before, word), rest)| Some((before, time_ns(word)?, rest)))
        {
            let mut header = Self { task: task(before), time_ns: Some(time), rest, ..Self::default() };
            let (word, after) = first_word(rest);
            // Without an event, a number may as well be the frame's address.
            let is_period = after.is_empty()
                || first_word(after).0.ends_with(b":")
                || number(first_word(after).0, 16).is_some();
            if let Some(period) = number(word, 10).filter(|_| is_period) {
                (header.period, header.rest) = (i64::try_from(period).ok(), after);
            }
            if let ([event @ .., b':'], after) = first_word(header.rest) {
                (header.event, header.rest) = (event, after);
            }
            return Some(header);
        }
        let follows_ids = |text| is_ids(last_word(text).1) || is_cpu(last_word(text).1);
        let ((before, event), rest) = cuts().find(|((before, word), _)| {
            word[0].is_ascii_alphabetic() && follows_ids(before) && !is_ids(before)
        })?;
        let (earlier, last) = last_word(before);
        let period = number(last, 10).filter(|_| follows_ids(earlier)).and_then(|it| i64::try_from(it).ok());
        let task = task(if period.is_some() { earlier } else { before });
        Some(Self { task, time_ns: None, period, event: &event[..event.len() - 1], rest })
    }

    pub fn bare(line: &'a [u8]) -> Self {
        Self { task: task(line), ..Self::default() }
    }
}

impl<'a> FrameLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, rest) = first_word(line);
        let address = number(address.strip_prefix(b"0x").unwrap_or(address), 16)?;
        let (symbol, binary) =
            split_binary(rest).map_or((rest, None), |(symbol, binary)| (symbol, Some(binary)));
        let offset =
            memchr::memmem::rfind(symbol, b"+0x").filter(|&at| number(&symbol[at + 3..], 16).is_some());
        Some(Self { address, symbol: &symbol[..offset.unwrap_or(symbol.len())], binary })
    }
}

/// Both a symbol and a path may hold brackets, as in `f(int) (/tmp/a (deleted))`.
fn split_binary(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inner = text.strip_suffix(b")")?;
    let mut depth = 1;
    let balanced = inner.iter().rposition(|&byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let open = balanced.or_else(|| memchr::memmem::rfind(inner, b"(/"))?;
    let stands_alone = open == 0 || inner[open - 1].is_ascii_whitespace();
    stands_alone.then(|| (inner[..open].trim_ascii_end(), &inner[open + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_choice_of_fields_is_understood() {
        for (line, task, time_ns, period, event, rest) in [
            ("app 7 [001] 1.5: 100 cpu-clock:", "app 7", Some(1_500_000_000), Some(100), "cpu-clock", ""),
            ("GC task: 2  7/8 U 0.000000009: cycles:u:", "GC task: 2  7/8", Some(9), None, "cycles:u", ""),
            (
                "dd 7 2.0: 9 cycles: 4005 f (/a)",
                "dd 7",
                Some(2_000_000_000),
                Some(9),
                "cycles",
                "4005 f (/a)",
            ),
            ("dd 7 2.0: 4005 main (/a)", "dd 7", Some(2_000_000_000), None, "", "4005 main (/a)"),
            ("app 7 [000] 100 cycles:", "app 7", None, Some(100), "cycles", ""),
            (":-1 -1 cycles:", ":-1 -1", None, None, "cycles", ""),
        ] {
            let [task, event, rest] = [task, event, rest].map(str::as_bytes);
            assert_eq!(
                Header::parse(line.as_bytes()),
                Some(Header { task, time_ns, period, event, rest }),
                "{line}"
            );
        }
        assert_eq!(Header::parse(b"4005 LazyCompile: f (/tmp/perf-1.map)"), None);
    }

    #[test]
    fn brackets_and_spaces_stay_where_they_belong() {
        for (line, symbol, binary) in [
            ("1f f(int, char (*)())+0x2a (/a b/c (deleted))", "f(int, char (*)())", Some("/a b/c (deleted)")),
            ("1f main.(*T).Run (/a)", "main.(*T).Run", Some("/a")),
            ("1f operator+(int)", "operator+(int)", None),
            ("1f ([unknown])", "", Some("[unknown]")),
        ] {
            let expected =
                FrameLine { address: 0x1f, symbol: symbol.as_bytes(), binary: binary.map(str::as_bytes) };
            assert_eq!(FrameLine::parse(line.as_bytes()), Some(expected));
        }
    }
}
