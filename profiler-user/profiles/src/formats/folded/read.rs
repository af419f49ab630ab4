//! Reads folded stacks. Every field is a frame, since other tools put no process first.

use anyhow::{Result, bail};
use foldhash::HashMap;

use crate::formats::options::ReadOptions;
use crate::formats::text::{Count, Counted, Lines, TextLine, looks_like_count, quoted};
use crate::profile::{Builder, Function, Profile};

/// No header is longer.
const MAX_HEADER_LINES: usize = 100;

pub fn fits(line: &[u8]) -> bool {
    split_count(line).is_some()
}

fn split_count(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (stack, count) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)? + 1);
    looks_like_count(count).then(|| (stack.trim_ascii_end(), count))
}

#[derive(Default)]
struct Reader {
    counted: Counted,
    locations: HashMap<Box<[u8]>, u32>,
    stack: Vec<u32>,
    has_data: bool,
    /// First lines such as `Build 42`, with their numbers. They are a header if other text or a gap follows.
    doubtful: Vec<(Vec<u8>, u64)>,
    header_lines: usize,
    /// Stacks of several frames, and those among them that end in a number.
    deep_stacks: (usize, usize),
}

pub fn read(mut lines: Lines, options: &ReadOptions, warnings: &mut Vec<String>) -> Result<Profile> {
    let mut reader = Reader::default();
    let mut has_gap = false;
    while let Some(line) = lines.next()? {
        if line.text.is_empty() || line.is_comment() {
            has_gap |= !reader.doubtful.is_empty();
        } else if line.is_indented && looks_like_count(line.text) {
            // py-spy counts empty stacks.
            reader.accept_doubtful()?;
            reader.add_stack(b"", line.text).map_err(|cause| line.fault(cause))?;
        } else if reader.has_data {
            reader.add(line)?;
        } else {
            reader.add_before_data(line, std::mem::take(&mut has_gap), warnings)?;
        }
    }
    reader.accept_doubtful()?;
    if !reader.has_data {
        bail!("line 1: not a profile: no line has a stack and a count");
    }
    if !matches!(reader.deep_stacks, (all @ 1.., numbered) if numbered == all) {
        return reader.counted.finish(options, warnings);
    }
    warnings.push("every line ends in two numbers, as in a diff; only the last was read as its count".into());
    let successors = reader.leaves_without_counts();
    let mut profile = reader.counted.finish(options, warnings)?;
    for leaf in profile.samples.iter_mut().filter_map(|sample| sample.stack.first_mut()) {
        *leaf = successors.get(leaf).copied().unwrap_or(*leaf);
    }
    profile.compact();
    Ok(profile)
}

fn frame(field: &[u8], builder: &mut Builder) -> u32 {
    let text = String::from_utf8_lossy(field);
    let marks = [("_[k]", "[kernel.kallsyms]"), ("_[j]", "[jit]")];
    let marked = marks.into_iter().find_map(|(mark, path)| Some((text.strip_suffix(mark)?, path)));
    let function = builder.function(Function::named(marked.map_or(&*text, |(name, _)| name)));
    let mapping = marked.map(|(_, path)| builder.binary(path));
    builder.frame(function, mapping, 0)
}

impl Reader {
    fn add_before_data(
        &mut self,
        line: TextLine,
        follows_gap: bool,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let is_deep = line.text.windows(2).any(|pair| pair[0] == b';' && pair[1] != b' ');
        let stack = split_count(line.text).map(|(stack, _)| stack);
        // `Samples: 14` and `Taken on 2024-02-29` end in something like a count.
        let is_prose = |stack: &[u8]| stack.ends_with(b":") || stack.windows(2).any(|pair| pair == b": ");
        let has_count = split_count(line.text).is_some_and(|(_, count)| Count::parse(count).is_ok());
        let is_header = !is_deep
            && self.header_lines < MAX_HEADER_LINES
            && (!has_count && (stack.is_none_or(|it| it.contains(&b' '))) || stack.is_some_and(is_prose));
        if is_header && has_count {
            self.doubtful.push((line.text.into(), line.number));
        }
        if is_header || is_deep && follows_gap {
            for (text, number) in self.doubtful.drain(..) {
                warnings.push(format!("line {number}: {} was taken for a header", quoted(&text)));
            }
        }
        if is_header {
            self.header_lines += 1;
        } else if !is_deep && stack.is_some_and(|it| it.contains(&b' ')) && self.doubtful.len() < 5 {
            self.doubtful.push((line.text.into(), line.number));
        } else {
            self.accept_doubtful()?;
            self.add(line)?;
        }
        Ok(())
    }

    fn accept_doubtful(&mut self) -> Result<()> {
        for (text, number) in std::mem::take(&mut self.doubtful) {
            self.add(TextLine { text: &text, is_indented: false, is_whole: true, number })?;
        }
        Ok(())
    }

    fn add(&mut self, line: TextLine) -> Result<()> {
        let Some((stack, count)) = split_count(line.text) else {
            let cause =
                if line.is_whole { "expected a stack and a count" } else { "the file ends before the count" };
            return Err(
                line.fault(format!("{cause}, as in 'main;parse 12', but found {}", quoted(line.text)))
            );
        };
        self.add_stack(stack, count).map_err(|cause| line.fault(cause))
    }

    fn add_stack(&mut self, stack: &[u8], count: &[u8]) -> Result<()> {
        self.has_data = true;
        let count = Count::parse(count)?;
        self.stack.clear();
        let mut end = stack.len();
        for start in memchr::memrchr_iter(b';', stack).map(|at| at + 1).chain([0]) {
            let name = stack[start..end].trim_ascii();
            end = start.saturating_sub(1);
            if name.is_empty() {
                continue;
            }
            let location = match self.locations.get(name) {
                Some(&known) => known,
                None => self.add_frame(name)?,
            };
            self.stack.push(location);
        }
        if self.stack.len() > 1 {
            let is_numbered = self.deep_stacks.0 == self.deep_stacks.1 && fits(stack);
            self.deep_stacks = (self.deep_stacks.0 + 1, self.deep_stacks.1 + usize::from(is_numbered));
        }
        self.counted.add(&mut self.stack, count)
    }

    fn add_frame(&mut self, field: &[u8]) -> Result<u32> {
        let location = frame(field, &mut self.counted.builder);
        self.locations.insert(field.into(), location);
        self.counted.builder.check(self.stack.len()).map(|()| location)
    }

    /// The base's count was read as the end of each leaf's name. Returns the right location for each such one.
    fn leaves_without_counts(&mut self) -> HashMap<u32, u32> {
        let mut fields: Vec<_> = self.locations.iter().map(|(field, &location)| (location, field)).collect();
        // The same text must always give the same profile.
        fields.sort_unstable();
        let leaves =
            fields.into_iter().filter_map(|(location, field)| Some((location, split_count(field)?.0)));
        leaves.map(|(location, name)| (location, frame(name, &mut self.counted.builder))).collect()
    }
}
