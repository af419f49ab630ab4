//! Takes functions, binaries and processes out of a profile.

mod rule;

use std::path::Path;

use anyhow::{Result, anyhow};
use foldhash::HashSet;

use self::rule::{Rule, Subject, pattern_on};
use super::glob::COMM_BYTES;
use super::hide::{as_comm, hide_name, is_cut_from};
use super::model::BLOCKED;
use super::model::text_of;
use super::text::read_text;
use super::{Glob, Label, Origin, Profile, comparable_name, plain_name, printable, twins, waits};

const MAX_FILE_MIB: u64 = 1;

#[derive(Clone, Debug, Default)]
pub struct Blocklist {
    rules: Vec<Rule>,
}

impl Blocklist {
    /// Takes `NAME`, `fn:NAME`, `lib:NAME` or `comm:NAME`.
    pub fn add(&mut self, pattern: &str) -> Result<()> {
        self.rules.push(Rule::parse(pattern)?);
        Ok(())
    }

    /// Takes one pattern a line. A `#` at its start or after a space begins a comment.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let (name, rules_before) = (printable(&path.to_string_lossy()).into_owned(), self.rules.len());
        read_text(path, MAX_FILE_MIB)
            .and_then(|text| self.add_lines(&text))
            .map_err(|cause| anyhow!("blocklist file {name}: {cause}"))?;
        if self.rules.len() == rules_before {
            log::warn!("blocklist file {name} has no patterns");
        }
        Ok(())
    }

    fn add_lines(&mut self, text: &str) -> Result<()> {
        for (line, number) in text.lines().zip(1..) {
            if let Some(pattern) = pattern_on(line) {
                self.add(pattern).map_err(|cause| anyhow!("line {number}: {cause}"))?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn names_processes(&self) -> bool {
        self.rules.iter().any(|rule| rule.subject == Subject::Process)
    }

    /// `exe` is the file name of the process's executable.
    pub fn blocks_process(&self, comm: &str, exe: Option<&str>) -> bool {
        process_names(comm, exe).any(|name| self.matches(Subject::Process, name))
    }

    /// Whether the name of a blocked process or binary is anywhere in the text.
    pub fn is_named_in(&self, text: &str) -> bool {
        let rules = self.rules.iter().filter(|rule| rule.subject != Subject::Function);
        rules.flat_map(|rule| &rule.globs).any(|glob| glob.occurs_in(text))
    }

    /// For a process of which only the name is known. Linux may have cut that.
    fn may_block(&self, comm: &str) -> bool {
        let is_cut_pattern = |rule: &Rule| rule.subject != Subject::Function && rule.pattern.contains(comm);
        self.matches(Subject::Process, comm)
            || self.matches(Subject::Binary, comm)
            || comm.len() == COMM_BYTES && self.rules.iter().any(is_cut_pattern)
    }

    fn matches(&self, subject: Subject, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.matches(subject, name))
    }

    /// Leaves no row, label or note for what it removes, and merges the samples that become equal.
    /// Returns the patterns that matched nothing, as they were given.
    pub fn apply(&self, profile: &mut Profile) -> Vec<String> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let mut matcher = Matcher { rules: &self.rules, matched: vec![false; self.rules.len()] };
        // Frames go first, so that a pattern that matches only in a blocked process has still matched.
        remove_frames(profile, &mut matcher);
        remove_processes(profile, &mut matcher);
        let programs: HashSet<_> =
            profile.label_sets.iter_mut().filter_map(|labels| self.hide_in_labels(labels)).collect();
        profile.hide_mappings(&programs);
        profile.hide_wakers(|process| self.may_block(process));
        profile.compact();
        profile.drop_unused_cgroup_notes();
        let notes = &mut profile.metadata.notes;
        for free_text in [&mut notes.events, &mut notes.scopes, &mut notes.remarks, &mut notes.other] {
            free_text.retain(|text| !self.is_named_in(text));
        }
        matcher.unmatched()
    }

    /// A sample that stays can still have a blocked name: a worker that has renamed itself has its
    /// executable's, and a helper has its unit's. Returns the executable's name if that is blocked.
    fn hide_in_labels(&self, labels: &mut [Label]) -> Option<String> {
        let [comm, exe, thread, service, cgroup] =
            ["comm", "exe", "thread", "service_name", "cgroup"].map(|key| text_of(labels, key));
        // Scopes and slices have the names of whatever made them, such as `docker-ID.scope`.
        let cgroup = cgroup.and_then(|path| path.rsplit('/').next()).filter(|name| !name.contains('.'));
        let processes = [exe, thread, service, cgroup].into_iter().flatten();
        let processes = processes.filter(|name| self.blocks_process(&as_comm(name), Some(name)));
        let binary = exe.or(comm).filter(|name| self.matches(Subject::Binary, name));
        let names: Vec<_> = processes.chain(binary).map(str::to_owned).collect();
        let program = names.iter().find(|name| Some(name.as_str()) == exe).cloned();
        names.iter().for_each(|name| hide_name(labels, name, |key| key != "host"));
        program
    }
}

/// Where Linux has cut a process's name, its executable's may tell the rest.
fn process_names<'a>(comm: &'a str, exe: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    [comm].into_iter().chain(exe.filter(|exe| is_cut_from(comm, exe)))
}

/// Remembers which rules have matched.
struct Matcher<'a> {
    rules: &'a [Rule],
    matched: Vec<bool>,
}

impl Matcher<'_> {
    fn blocks(&mut self, subject: Subject, name: &str) -> bool {
        let mut blocked = false;
        for (rule, matched) in self.rules.iter().zip(&mut self.matched) {
            if rule.matches(subject, name) {
                (*matched, blocked) = (true, true);
            }
        }
        blocked
    }

    /// A function's stub, and the parts and copies that a compiler makes of it, go with it.
    fn blocks_function(&mut self, name: &str, symbol: &str, origin: Origin) -> bool {
        // Without its last frame, a wait would pass for CPU time.
        if waits::is_kind(name) || super::memory::is_kind(name) {
            return false;
        }
        let plain = plain_name(name);
        let comparable = comparable_name(plain.strip_suffix("@plt").unwrap_or(plain));
        let mut blocked = self.blocks(Subject::Function, name);
        for shorter in [plain, &comparable].into_iter().filter(|shorter| *shorter != name) {
            blocked |= self.blocks(Subject::Function, shorter);
        }
        let is_spelled = |glob: &Glob| glob.names_with_suffix(name, origin);
        for (rule, matched) in self.rules.iter().zip(&mut self.matched) {
            if rule.subject == Subject::Function && rule.globs.iter().any(is_spelled) {
                (*matched, blocked) = (true, true);
            }
        }
        for twin in twins::functions_in(plain).into_iter().flatten() {
            blocked |= self.blocks(Subject::Function, &comparable_name(twin));
        }
        // A symbol counts only if it is spelled out: `_*` must not match every mangled name.
        if let Some(index) = self.rules.iter().position(|rule| rule.pattern == symbol) {
            (self.matched[index], blocked) = (true, true);
        }
        blocked
    }

    fn unmatched(&self) -> Vec<String> {
        let rules = self.rules.iter().zip(&self.matched).filter(|(_, matched)| !**matched);
        let distinct: indexmap::IndexSet<_> = rules.map(|(rule, _)| rule.pattern.clone()).collect();
        distinct.into_iter().collect()
    }
}

fn remove_frames(profile: &mut Profile, matcher: &mut Matcher) {
    let mut kept = profile.used_locations();
    let mut verdicts = foldhash::HashMap::default();
    for (index, kept) in kept.iter_mut().enumerate().filter(|(_, used)| **used) {
        let mut lines = std::mem::take(&mut profile.locations[index].lines);
        let location = &profile.locations[index];
        let binary = match (profile.mapping_of(location), lines.last()) {
            (Some(mapping), _) => Some(mapping.file_name()),
            (None, Some(line)) => binary_in(&profile.functions[line.function as usize].name),
            (None, None) => None,
        };
        if lines.is_empty() {
            *kept = !matcher.blocks(Subject::Function, &profile.address_name(location));
        } else {
            lines.retain(|line| {
                let function = &profile.functions[line.function as usize];
                let mut blocks = || {
                    let origin = Origin::of(function, profile.mapping_of(location));
                    matcher.blocks_function(&profile.line_name(location, line), &function.system_name, origin)
                };
                // The name of a function that has none depends on the location.
                let is_named = !function.name.is_empty();
                !if is_named { *verdicts.entry(line.function).or_insert_with(blocks) } else { blocks() }
            });
            *kept = !lines.is_empty();
        }
        if let Some(binary) = binary {
            *kept &= !matcher.blocks(Subject::Binary, binary.trim_end_matches(" (deleted)"));
        }
        profile.locations[index].lines = lines;
    }

    let marker = profile.add_marker(BLOCKED);
    for sample in profile.samples.iter_mut().filter(|sample| !sample.stack.is_empty()) {
        sample.stack.retain(|&location| kept[location as usize]);
        if sample.stack.is_empty() {
            sample.stack.push(marker);
        }
    }
}

/// Folded text has no mappings, but a frame may be called `BINARY+0x1f`, ``BINARY`FUNCTION`` or `[BINARY.so]`.
fn binary_in(name: &str) -> Option<&str> {
    let bracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    let in_front = name.split_once('`').or(name.rsplit_once("+0x")).map(|(binary, _)| binary);
    in_front.or(bracketed.filter(|name| name.contains('.')))
}

fn remove_processes(profile: &mut Profile, matcher: &mut Matcher) {
    let mut blocks = |labels: &[Label]| {
        let Some(comm) = text_of(labels, "comm") else { return false };
        let names = process_names(comm, text_of(labels, "exe"));
        // Every name is tried, so that each pattern that fits counts as matched.
        names.filter(|name| matcher.blocks(Subject::Process, name)).count() > 0
    };
    let mut verdicts = vec![None; profile.label_sets.len()];
    profile.samples.retain(|sample| {
        let set = sample.label_set as usize;
        !*verdicts[set].get_or_insert_with(|| blocks(&profile.label_sets[set]))
    });
}

#[cfg(test)]
mod tests;
