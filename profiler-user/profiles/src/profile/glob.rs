//! Patterns over whole names: `*` is any run of characters, `?` is one, and `\` escapes.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::{Origin, plain_name, printable, twins};

/// Linux keeps this much of a process's name.
pub const COMM_BYTES: usize = 15;

#[derive(Clone, Debug)]
pub struct Glob {
    pattern: String,
    tokens: Vec<GlobToken>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobToken {
    Char(char),
    AnyChar,
    AnyRun,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        ensure!(!pattern.is_empty(), "the pattern is empty");
        let mut tokens = Vec::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            tokens.push(match character {
                '*' if tokens.last() == Some(&GlobToken::AnyRun) => continue,
                '*' => GlobToken::AnyRun,
                '?' => GlobToken::AnyChar,
                '\\' => match characters.next() {
                    Some(escaped) => GlobToken::Char(escaped),
                    None => bail!("'{}' ends in a lone \\; write \\\\ for a backslash", printable(pattern)),
                },
                other => GlobToken::Char(other),
            });
        }
        Ok(Self { pattern: pattern.to_owned(), tokens })
    }

    /// Takes `NAME` or `fn:NAME`, as a blocklist does.
    pub fn of_function(pattern: &str) -> Result<Self> {
        Self::new(pattern.strip_prefix("fn:").filter(|name| !name.starts_with(':')).unwrap_or(pattern))
    }

    /// Like `matches`, but a name that was copied from a table needs no escapes, and a suffix may be left out.
    /// Code that identical functions share goes by the name of either.
    pub fn names(&self, name: &str) -> bool {
        let (plain, is_match) = (plain_name(name), |name| self.pattern == name || self.matches(name));
        is_match(name)
            || plain.len() < name.len() && is_match(plain)
            || twins::functions_in(plain).into_iter().flatten().any(is_match)
    }

    /// Whether it names the function with a suffix, which the function has only in a profile with a clash.
    pub(super) fn names_with_suffix(&self, name: &str, origin: Origin) -> bool {
        self.has_suffix() && origin.spellings(name).iter().any(|spelling| self.names(spelling))
    }

    /// Any other pattern must not match by a suffix: `*double*` does not ask for parameters.
    pub(super) fn has_suffix(&self) -> bool {
        plain_name(&self.pattern).len() < self.pattern.len()
    }

    /// The pattern for what Linux keeps of a process's name. `None` unless it spells out more than that.
    pub(super) fn cut_as_comm(&self) -> Option<Self> {
        let mut room = COMM_BYTES;
        for (index, token) in self.tokens.iter().enumerate() {
            let bytes = match token {
                GlobToken::Char(character) => character.len_utf8(),
                GlobToken::AnyChar => 1,
                GlobToken::AnyRun => 0,
            };
            if bytes > room {
                let mut tokens = self.tokens[..index].to_vec();
                if room > 0 {
                    // The cut falls within this character.
                    tokens.push(GlobToken::Char(char::REPLACEMENT_CHARACTER));
                }
                return Some(Self { pattern: self.pattern.clone(), tokens });
            }
            room -= bytes;
        }
        None
    }

    /// Whether it matches any stretch of the text.
    pub(super) fn occurs_in(&self, text: &str) -> bool {
        let mut tokens = [&[GlobToken::AnyRun], &self.tokens[..], &[GlobToken::AnyRun]].concat();
        tokens.dedup_by(|next, last| (*last, *next) == (GlobToken::AnyRun, GlobToken::AnyRun));
        Self { pattern: String::new(), tokens }.matches(text)
    }

    /// Two `AnyRun` never follow each other.
    pub fn tokens(&self) -> &[GlobToken] {
        &self.tokens
    }

    /// Takes at most pattern length × name length steps, since only the latest `*` is ever retried.
    pub fn matches(&self, name: &str) -> bool {
        let mut tokens = self.tokens.iter();
        let mut rest = name.chars();
        let mut latest_run = None;
        loop {
            let fits = match tokens.next() {
                Some(GlobToken::AnyRun) if tokens.len() == 0 => return true,
                Some(GlobToken::AnyRun) => {
                    latest_run = Some((tokens.clone(), rest.clone()));
                    true
                }
                Some(GlobToken::AnyChar) => rest.next().is_some(),
                Some(&GlobToken::Char(wanted)) => rest.next() == Some(wanted),
                None if rest.as_str().is_empty() => return true,
                None => false,
            };
            if !fits {
                let Some((after_run, unconsumed)) = &mut latest_run else { return false };
                if unconsumed.next().is_none() {
                    return false;
                }
                (tokens, rest) = (after_run.clone(), unconsumed.clone());
            }
        }
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.pattern)
    }
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Glob::new(pattern).unwrap().matches(name)
    }

    #[test]
    fn a_pattern_covers_the_whole_name() {
        assert!(matches("std::*::drop", "std::vec::Vec<T>::drop"));
        assert!(matches("gr??e", "größe"));
        assert!(matches("operator[]", "operator[]"));
        assert!(!matches("alloc", "malloc"));
        assert!(!matches("alloc", "allocate"));
    }

    #[test]
    fn folded_functions_are_named_by_either_of_them() {
        for name in ["width [or height]", "width [or height, …] (a.c)"] {
            let names = |pattern| Glob::new(pattern).unwrap().names(name);
            assert_eq!(["width", "height", "*dth", "or"].map(names), [true, true, true, false], "{name}");
        }
    }

    #[test]
    fn a_backslash_escapes() {
        assert!(matches(r"operator\*", "operator*"));
        assert!(!matches(r"operator\*", "operator+"));
        let glob = Glob::new(r"\\**?").unwrap();
        assert_eq!(glob.tokens(), [GlobToken::Char('\\'), GlobToken::AnyRun, GlobToken::AnyChar]);
        assert_eq!(glob.to_string(), r"\\**?");
    }

    #[test]
    fn empty_and_unfinished_patterns_are_refused() {
        assert!(Glob::new("").is_err());
        assert!(Glob::new("a\\").is_err());
    }

    #[test]
    fn many_stars_do_not_explode() {
        assert!(!matches(&format!("{}b", "*a".repeat(100)), &"a".repeat(2000)));
    }

    fn by_definition(pattern: &[char], name: &[char]) -> bool {
        match pattern {
            [] => name.is_empty(),
            ['*', rest @ ..] => (0..=name.len()).any(|skipped| by_definition(rest, &name[skipped..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|c| *first == '?' || c == first) && by_definition(rest, &name[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn agrees_with_the_definition(pattern in "[aé*?]{1,7}", name in "[aé]{0,8}") {
            let characters = |text: &str| text.chars().collect::<Vec<_>>();
            prop_assert_eq!(matches(&pattern, &name), by_definition(&characters(&pattern), &characters(&name)));
        }
    }
}
