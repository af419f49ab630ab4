//! A recording's flags from the environment and from a TOML file. They become arguments, so that one
//! parser checks them all.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use profiler_profiles::read_text;
use toml::{Table, Value};

const PREFIX: &str = "PROFILER_";
const MAX_FILE_MIB: u64 = 1;
/// A variable that is at least this like one of ours is taken for a slip.
const ALIKE: f64 = 0.75;

pub struct Completed {
    pub words: Vec<OsString>,
    pub warnings: Vec<String>,
}

/// Adds the flags that `words` lack: from `variables`, or else from the file that either names.
pub fn complete(
    command: &Command,
    mut words: Vec<OsString>,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Completed> {
    let given = command.clone().ignore_errors(true).try_get_matches_from(&words);
    let Some(given) = given.ok().filter(|given| given.subcommand().is_none()) else {
        return Ok(Completed { words, warnings: Vec::new() });
    };
    let flags = Flags::of(command);
    let (mut settings, warnings) = flags.read_variables(variables)?;
    let file = given.get_one::<PathBuf>("config").cloned();
    if let Some(path) = file.or_else(|| Some(settings.get("config")?.values.first()?.into())) {
        let from_file = flags.read_file(&path).with_context(|| format!("cannot use {}", path.display()))?;
        from_file.into_iter().for_each(|(name, setting)| _ = settings.entry(name).or_insert(setting));
    }
    let mut added = Vec::new();
    for (name, setting) in settings {
        let flag = flags.by_name[name];
        if given.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine) {
            added.extend(flags.words_for(name, &setting.values).context(setting.source)?);
        }
    }
    let after_program = words.len().min(1);
    words.splice(after_program..after_program, added.into_iter().map(OsString::from));
    Ok(Completed { words, warnings })
}

struct Setting {
    /// For messages, which never show a value: it may be a secret.
    source: String,
    values: Vec<String>,
}

type Settings<'a> = BTreeMap<&'a str, Setting>;

struct Flags<'a> {
    command: &'a Command,
    by_name: BTreeMap<&'a str, &'a Arg>,
}

impl<'a> Flags<'a> {
    fn of(command: &'a Command) -> Self {
        let by_name = command.get_arguments().filter_map(|flag| Some((flag.get_long()?, flag))).collect();
        Self { command, by_name }
    }

    /// The flag that is most like `key`, and how alike they are.
    fn nearest(&self, key: &str) -> (&'a str, f64) {
        let key = key.to_ascii_lowercase().replace('_', "-");
        let likeness = |name: &str| {
            let edits = strsim::normalized_damerau_levenshtein(&key, name);
            // `frequency` is far from `freq` in edits alone.
            (edits + strsim::jaro_winkler(&key, name)) / 2.0
        };
        let names = self.by_name.keys().map(|&name| (name, likeness(name)));
        names.max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or(("", 0.0))
    }

    fn read_variables(
        &self,
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<(Settings<'a>, Vec<String>)> {
        let (mut settings, mut warnings) = (Settings::new(), Vec::new());
        for (variable, value) in variables.filter(|(_, value)| !value.is_empty()) {
            let source = variable.to_string_lossy().into_owned();
            let Some(key) = source.strip_prefix(PREFIX) else { continue };
            let (name, likeness) = self.nearest(key);
            let right = format!("{PREFIX}{}", name.to_ascii_uppercase().replace('-', "_"));
            if source == right {
                let text = value.to_str().with_context(|| format!("{source} is not UTF-8"))?;
                let values = match repeats(self.by_name[name]) {
                    true => split(text, text.contains('\n') || name.ends_with("-header")),
                    false => vec![text.trim().into()],
                };
                settings.insert(name, Setting { source, values });
            } else if likeness >= ALIKE {
                // No error: Kubernetes, for one, sets variables that start so.
                warnings.push(format!("{source} is ignored; did you mean {right}?"));
            }
        }
        Ok((settings, warnings))
    }

    fn read_file(&self, path: &Path) -> Result<Settings<'a>> {
        let text = read_text(path, MAX_FILE_MIB)?;
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start).min(text.len())];
            anyhow!("line {}: {}", 1 + memchr::memchr_iter(b'\n', before).count(), error.message())
        })?;
        let mut settings = Settings::new();
        for (key, value) in table {
            let (name, _) = self.nearest(&key);
            ensure!(key.replace('_', "-") == name, "unknown key '{key}'; did you mean '{name}'?");
            ensure!(name != "config", "one file cannot name another");
            let values = values_of(self.by_name[name], value).with_context(|| format!("key '{key}'"))?;
            let source = format!("'{key}' in {}", path.display());
            ensure!(settings.insert(name, Setting { source, values }).is_none(), "'{name}' is there twice");
        }
        Ok(settings)
    }

    fn words_for(&self, name: &str, values: &[String]) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for value in values {
            let times = match (self.by_name[name].get_action(), value.to_ascii_lowercase().as_str()) {
                (ArgAction::Set | ArgAction::Append, _) => {
                    words.push(self.checked(format!("--{name}={value}"))?);
                    continue;
                }
                (_, "true" | "yes" | "on" | "1") => 1,
                (_, "false" | "no" | "off" | "0") => 0,
                (ArgAction::Count, number) => number.parse::<u8>().ok().context("expected a number")?,
                _ => bail!("expected true or false"),
            };
            words.extend((0..times).map(|_| format!("--{name}")));
        }
        Ok(words)
    }

    /// While it is still known where the value came from.
    fn checked(&self, word: String) -> Result<String> {
        let Err(error) = self.command.clone().try_get_matches_from(["", &word]) else { return Ok(word) };
        let choices = error.get(clap::error::ContextKind::ValidValue).map(ToString::to_string);
        match (error.kind(), error.source(), choices.filter(|choices| !choices.is_empty())) {
            (ErrorKind::ValueValidation, Some(cause), _) => bail!("{cause}"),
            (ErrorKind::InvalidValue, _, Some(choices)) => bail!("expected one of {choices}"),
            (ErrorKind::InvalidValue, ..) => bail!("expected a value"),
            _ => Ok(word),
        }
    }
}

fn repeats(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

fn values_of(flag: &Arg, value: Value) -> Result<Vec<String>> {
    let scalar = |value| match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(truth) => Ok(truth.to_string()),
        other => Err(anyhow!("expected a string, a number, true or false, not this {}", other.type_str())),
    };
    let takes_pairs = flag.get_value_names().into_iter().flatten().any(|name| name.contains('='));
    match value {
        Value::Array(values) if repeats(flag) => values.into_iter().map(scalar).collect(),
        Value::Table(pairs) if takes_pairs => {
            pairs.into_iter().map(|(key, value)| Ok(format!("{key}={}", scalar(value)?))).collect()
        }
        value => Ok(vec![scalar(value)?]),
    }
}

/// At line ends, or else at the commas outside brackets, since C++ names have both.
fn split(text: &str, has_lines: bool) -> Vec<String> {
    let mut depth = 0u32;
    let is_separator = |character| {
        match character {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if has_lines { character == '\n' } else { character == ',' && depth == 0 }
    };
    text.split(is_separator).map(str::trim).filter(|part| !part.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests;
