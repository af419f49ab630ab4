//! Tells a file's format by its content, and reads it.

mod gzip;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::io::{Cursor, Read};

use anyhow::{Result, bail, ensure};
pub(super) use gzip::MAX_GZIP_RATIO;
use gzip::{Gunzip, is_gzip};

use super::options::ReadOptions;
use super::text::{Lines, looks_like_count};
use super::{dtrace, folded, perf_data, perf_script, pprof, spall};
use crate::profile::{COMM_BYTES, Profile, printable, utf16_as_utf8};

const HEAD_BYTES: usize = 512;
/// A text's format is chosen by this many lines, or by those in this many bytes.
const PREVIEW_LINES: usize = 300;
const PREVIEW_BYTES: usize = 4 << 20;
const NO_PROFILE: &str =
    "not a profile: expected pprof, folded stacks, perf script or DTrace text, perf.data or Spall";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    Pprof,
    Folded,
    PerfScript,
    Dtrace,
    Spall,
    PerfData,
}

impl InputKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pprof => "pprof",
            Self::Folded => "folded",
            Self::PerfScript => "perf script",
            Self::Dtrace => "DTrace",
            Self::Spall => "Spall",
            Self::PerfData => "perf.data",
        }
    }
}

/// The error for text that may well be a profile, and so must not be passed over without a word.
#[derive(Debug)]
pub struct UnmarkedUtf16;

impl fmt::Display for UnmarkedUtf16 {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("offset 0: it looks like UTF-16 without a byte order mark; save it as UTF-8")
    }
}

/// A file whose format is known. Errors give the line or offset, and leave naming the file to the caller.
pub struct Input<'a> {
    pub kind: InputKind,
    pub is_gzipped: bool,
    body: Body<'a>,
}

enum Body<'a> {
    Bytes(Box<dyn Read + 'a>),
    Text(Lines<'a>),
}

impl<'a> Input<'a> {
    /// Reads no further than it must.
    pub fn open(source: impl Read + 'a) -> Result<Self> {
        let (mut head, mut source) = peek(Box::new(source))?;
        let is_gzipped = is_gzip(&head);
        // A download may have been compressed once more. Two ratios must not multiply.
        for max_ratio in [MAX_GZIP_RATIO, 0] {
            if is_gzip(&head) {
                (head, source) = peek(Box::new(Gunzip::new(source, max_ratio)))?;
            }
        }
        ensure!(!head.is_empty(), "it is empty");
        // No binary format starts with a byte order mark, so those pass unchanged.
        let (head, source) = peek(Box::new(utf16_as_utf8(source)))?;
        if let Some(kind) = binary_kind(&head)? {
            return Ok(Self { kind, is_gzipped, body: Body::Bytes(source) });
        }
        let mut lines = Lines::new(source);
        let kind = text_kind(&mut lines)?;
        lines.rewind();
        Ok(Self { kind, is_gzipped, body: Body::Text(lines) })
    }

    /// For Spall and `perf.data`, whose readers give more than a profile.
    pub fn into_bytes(self) -> Result<Box<dyn Read + 'a>> {
        let Body::Bytes(bytes) = self.body else { bail!("it is text") };
        Ok(bytes)
    }

    pub fn read(self, options: &ReadOptions, warnings: &mut Vec<String>) -> Result<Profile> {
        let mut profile = match (self.kind, self.body) {
            (InputKind::Folded, Body::Text(lines)) => folded::read(lines, options, warnings)?,
            (InputKind::Dtrace, Body::Text(lines)) => dtrace::read(lines, options, warnings)?,
            (_, Body::Text(lines)) => perf_script::read(lines, options, warnings)?,
            (InputKind::Pprof, Body::Bytes(source)) => pprof::read(source)?,
            (other, _) => bail!("it is {}, which cannot be read here", other.name()),
        };
        // Folded and DTrace text are scaled as they are read, before their fractions are rounded.
        if matches!(self.kind, InputKind::PerfScript | InputKind::Pprof) {
            profile.scale(options.scale)?;
        }
        if self.kind != InputKind::Pprof
            && let Some(name) = undecoded_name(&profile)
        {
            warnings.push(format!(
                "'{:.100}' has \u{fffd} for bytes that are not UTF-8; if the file is Latin-1, save it as UTF-8",
                printable(&name)
            ));
        }
        Ok(profile)
    }
}

/// The first name in which U+FFFD stands for bytes that could not be decoded.
fn undecoded_name(profile: &Profile) -> Option<Cow<'_, str>> {
    const MARK: char = char::REPLACEMENT_CHARACTER;
    // Linux may cut a thread's name within a character, which is no fault of the file.
    let is_cut = |name: &str| name.len() >= COMM_BYTES && name.ends_with(MARK);
    let labels = profile.label_sets.iter().flatten().map(|label| label.value.text()).filter(|it| !is_cut(it));
    let functions = profile.functions.iter().map(|function| &function.name);
    let names = functions.chain(profile.mappings.iter().map(|mapping| &mapping.path));
    names.map(Cow::from).chain(labels).find(|name| name.contains(MARK))
}

/// Reads a pprof file, gzipped or not, and refuses any other.
pub fn read_pprof(bytes: &[u8]) -> Result<Profile> {
    let input = Input::open(bytes)?;
    ensure!(input.kind == InputKind::Pprof, "not a pprof profile, but {}", input.kind.name());
    input.read(&ReadOptions::default(), &mut Vec::new())
}

/// The first bytes, and the source with those put back.
fn peek<'a>(mut source: Box<dyn Read + 'a>) -> Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    source.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

/// `None` for text.
fn binary_kind(head: &[u8]) -> Result<Option<InputKind>> {
    let is_control = |byte: &u8| *byte < b' ' && !b"\t\n\r\x0c\x1a\x1b".contains(byte);
    let packed_by = match head {
        _ if perf_data::is_perf_data(head) => return Ok(Some(InputKind::PerfData)),
        _ if spall::is_spall(head) => return Ok(Some(InputKind::Spall)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
        [b'B', b'Z', b'h', _, b'1', b'A', ..] => "bzip2",
        [b'P', b'K', 3, 4, ..] => "zip",
        [1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, ..] | [0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, ..] => {
            bail!(UnmarkedUtf16)
        }
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => "tar",
        _ if !head.iter().take(32).any(is_control) => return Ok(None),
        _ if pprof::is_pprof(head) => return Ok(Some(InputKind::Pprof)),
        // A name may hold anything but NUL.
        _ if !head.contains(&0) && str::from_utf8(&head[..head.len().min(32)]).is_ok() => return Ok(None),
        _ => bail!("offset 0: {NO_PROFILE}"),
    };
    bail!("it is packed with {packed_by}; unpack it first, since only gzip is read as it is")
}

/// Each line votes, so that neither a header nor a damaged line decides.
fn text_kind(lines: &mut Lines) -> Result<InputKind> {
    let mut votes = [InputKind::PerfScript, InputKind::Dtrace, InputKind::Folded].map(|kind| (kind, 0));
    let (mut seen, mut first, mut follows_frame) = (0, None, false);
    while seen < PREVIEW_LINES && lines.offset_in_preview() < PREVIEW_BYTES {
        let Some(line) = lines.next()? else { break };
        if line.text.is_empty() || line.is_comment() {
            continue;
        }
        if first.is_none() {
            let is_markup = [&b"<?xml"[..], b"<svg ", b"<!DOCTYPE", b"<!doctype", b"<html ", b"<html>"];
            ensure!(
                !is_markup.iter().any(|start| line.text.starts_with(start)),
                "it is SVG or HTML, which cannot be read back; give the profile that it was made from"
            );
            ensure!(
                ![&br#"{"traceEvents":"#[..], br#"{"meta":"#]
                    .iter()
                    .any(|start| line.text.starts_with(start)),
                "it is a timeline in JSON, which cannot be read back; record to .spall or .data as well, to keep the times"
            );
            first = Some(line.fault(NO_PROFILE));
        }
        seen += 1;
        let fits = [perf_script::fits, dtrace::fits, folded::fits].iter().position(|fits| fits(line.text));
        // DTrace may indent a frame called `step 2`, and folded text may count an empty stack.
        let is_folded = fits == Some(2) && (!line.is_indented || line.text.contains(&b';'));
        let is_doubtful =
            if looks_like_count(line.text) { !follows_frame } else { fits == Some(2) && !is_folded };
        follows_frame = !is_folded && !looks_like_count(line.text);
        fits.into_iter().for_each(|kind| votes[kind].1 += if is_doubtful { 1 } else { PREVIEW_LINES });
    }
    match (votes.into_iter().rev().max_by_key(|&(_, votes)| votes), first) {
        (Some((kind, 1..)), _) => Ok(kind),
        (_, Some(refusal)) => Err(refusal),
        (_, None) => bail!("it has only blank lines and comments"),
    }
}
