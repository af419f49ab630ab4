//! One pattern of a blocklist, as people type it or paste it from a list.

use anyhow::{Result, bail, ensure};

use crate::profile::{Glob, printable};

const PREFIXES: [(&str, Subject); 3] =
    [("fn", Subject::Function), ("lib", Subject::Binary), ("comm", Subject::Process)];
/// Taken as the start of a function's name, these would block nothing.
const WRONG_PREFIXES: [&str; 10] =
    ["bin", "binary", "command", "exe", "func", "function", "library", "proc", "process", "thread"];
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];

#[derive(Clone, Debug)]
pub struct Rule {
    /// As it was given.
    pub pattern: String,
    pub subject: Subject,
    /// The name, then any other way in which a profile spells it.
    pub globs: Vec<Glob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Function,
    Binary,
    Process,
}

impl Rule {
    pub fn parse(pattern: &str) -> Result<Self> {
        let shown = printable(pattern);
        let (subject, name) = split_prefix(unquoted(without_separators(pattern)))?;
        let name = unquoted(name);
        ensure!(!name.is_empty() || !pattern.contains(':'), "'{shown}' needs a name after the colon");
        ensure!(
            !name.contains(['\x1b', '\u{200b}']),
            "'{shown}' has a colour code or a zero-width space, as pasted text may; type it again"
        );
        ensure!(
            !has_stray_quote(name),
            "'{shown}' has a stray quote; give one pattern at a time, and write \\\" for a quote in a name"
        );
        ensure!(
            !is_list(name),
            "'{shown}' looks like several patterns; give one at a time, and write \\, for a comma in a name"
        );
        let glob = Glob::new(name)?;
        let other_spelling = match subject {
            // C++ names have no parameters, and only folded text marks the kernel's functions.
            Subject::Function => {
                let shorter = name.strip_suffix("()").or(name.strip_suffix("_[k]"));
                shorter.and_then(|name| Glob::new(name).ok())
            }
            Subject::Binary => {
                ensure!(
                    !name.contains('/'),
                    "'{shown}' can never match: lib: takes a file name without its folder"
                );
                None
            }
            Subject::Process => {
                ensure!(
                    !name.starts_with('/') && !name.starts_with("./"),
                    "'{shown}' can never match: comm: takes a process's name, not its path"
                );
                glob.cut_as_comm()
            }
        };
        Ok(Self {
            pattern: pattern.into(),
            subject,
            globs: [glob].into_iter().chain(other_spelling).collect(),
        })
    }

    pub fn matches(&self, subject: Subject, name: &str) -> bool {
        self.subject == subject && self.globs.iter().any(|glob| glob.matches(name))
    }
}

/// The pattern on a line of a file, without its comment or its bullet.
pub fn pattern_on(line: &str) -> Option<&str> {
    let starts_comment = |&at: &usize| {
        let (before, rest) = line.split_at(at);
        let is_apart = before.is_empty() || before.ends_with(|it: char| it.is_whitespace() || it == ',');
        is_apart && (rest.starts_with('#') || rest.starts_with("//"))
    };
    let end = line.char_indices().map(|(at, _)| at).find(starts_comment).unwrap_or(line.len());
    let pattern = trim_unescaped(&line[..end], char::is_whitespace);
    let pattern = pattern.strip_prefix("- ").unwrap_or(pattern);
    // A spreadsheet saves an empty row as its separators or quotes.
    (!unquoted(without_separators(pattern)).is_empty()).then_some(pattern)
}

fn split_prefix(text: &str) -> Result<(Subject, &str)> {
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(text.len()));
    let word = word.to_ascii_lowercase();
    let subject = PREFIXES.iter().find(|(prefix, _)| *prefix == word).map(|(_, subject)| *subject);
    // With a second colon, the word is a namespace.
    let name = rest.trim_start().strip_prefix(':').filter(|name| !name.starts_with(':'));
    match (subject, name) {
        (Some(subject), Some(name)) => Ok((subject, trim_unescaped(name, char::is_whitespace))),
        (Some(_), None) if rest.starts_with(['=', ' ', '\t']) => {
            bail!("'{}' lacks its colon; write {word}:NAME", printable(text))
        }
        (None, Some(_)) if WRONG_PREFIXES.contains(&&*word) => bail!(
            "'{}' starts with no known prefix; write fn: for a function, lib: for a binary or comm: for a process",
            printable(text)
        ),
        _ => Ok((Subject::Function, text)),
    }
}

/// An item that was copied from a list ends in the list's comma.
fn without_separators(text: &str) -> &str {
    let text = trim_unescaped(text, char::is_whitespace);
    if text.ends_with("operator,") {
        return text;
    }
    trim_unescaped(text, |it| it.is_whitespace() || it == ',' || it == ';')
}

/// Keeps a last character that a backslash escapes.
fn trim_unescaped(text: &str, is_padding: fn(char) -> bool) -> &str {
    let text = text.trim_start_matches(is_padding);
    let trimmed = text.trim_end_matches(is_padding);
    let ends_in_escape = trimmed.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    &text[..text.ceil_char_boundary(trimmed.len() + usize::from(ends_in_escape))]
}

fn unquoted(text: &str) -> &str {
    let inside = |&(open, close): &(char, char)| text.strip_prefix(open)?.strip_suffix(close);
    QUOTES.iter().find_map(inside).map_or(text, |inside| trim_unescaped(inside, char::is_whitespace))
}

/// C++ has `operator""`, and a Rust name may hold a lifetime's `'`.
fn has_stray_quote(name: &str) -> bool {
    let is_opened = QUOTES.iter().any(|(open, _)| name.starts_with(*open));
    is_opened || name.replace("\\\"", "").replace("operator\"\"", "").contains(['"', '“', '”'])
}

/// In a name, commas come only with brackets, and Java's semicolons only before a method.
fn is_list(name: &str) -> bool {
    let name = ["\\,", "\\;", "operator,", ";:", ";.", ";*"]
        .iter()
        .fold(name.to_owned(), |name, part| name.replace(part, ""));
    let has_separator = name.contains([',', ';', '\t']) && !name.contains(['<', '>', '(', ')', '[', ']']);
    let has_prefix = |word: &str| matches!(word.split_once(':'), Some(("fn" | "lib" | "comm", rest)) if !rest.starts_with(':'));
    has_separator || name.split_whitespace().skip(1).any(has_prefix)
}
