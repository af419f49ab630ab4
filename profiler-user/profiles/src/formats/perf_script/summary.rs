//! What `perf script` text says about the whole: its event, its rate, its length and its machine.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::syntax::Header;
use crate::formats::options::ReadOptions;
use crate::profile::{Builder, Metadata, Profile, ValueType};

const MAX_NAMED_EVENTS: usize = 8;

#[derive(Default)]
pub struct Summary {
    wanted: Option<String>,
    event: Option<Vec<u8>>,
    /// The samples of other events.
    left_out: BTreeMap<String, u64>,
    times: Option<(u64, u64)>,
    host: Option<String>,
    kernel: Option<String>,
    hertz: Option<u32>,
}

impl Summary {
    pub fn new(options: &ReadOptions) -> Self {
        Self { wanted: options.event.clone(), ..Self::default() }
    }

    pub fn has_samples(&self) -> bool {
        self.event.is_some()
    }

    pub fn names_events(&self) -> bool {
        self.event.as_ref().is_some_and(|event| !event.is_empty())
    }

    /// From `--header`.
    pub fn add_comment(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(&line[1..]);
        let Some((key, value)) = line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) else {
            return;
        };
        match key {
            "hostname" => self.host = Some(value.into()),
            "os release" => self.kernel = Some(value.into()),
            "event" if self.hertz.is_none() && value.contains(" freq = 1,") => {
                let hertz = value.split_once("sample_freq } = ").and_then(|(_, rest)| rest.split(',').next());
                self.hertz = hertz.and_then(|hertz| hertz.parse().ok()).filter(|&hertz| hertz > 0);
            }
            _ => {}
        }
    }

    /// Whether the sample is of the event that is read.
    pub fn add_sample(&mut self, header: &Header) -> bool {
        if self.event.as_deref() != Some(header.event) {
            let name = String::from_utf8_lossy(header.event);
            let is_named = |wanted: &String| *wanted == name || wanted == plain_name(&name);
            let is_wanted = match &self.event {
                // Two kinds of core count the same event as `cpu_core/cycles/` and `cpu_atom/cycles/`.
                Some(event) => {
                    name.starts_with("cpu_")
                        && plain_name(&String::from_utf8_lossy(event)) == plain_name(&name)
                }
                None => self.wanted.as_ref().is_none_or(is_named),
            };
            if !is_wanted {
                let has_room = self.left_out.len() < MAX_NAMED_EVENTS || self.left_out.contains_key(&*name);
                *self.left_out.entry(if has_room { name.into() } else { "others".into() }).or_default() += 1;
                return false;
            }
            self.event.get_or_insert_with(|| header.event.into());
        }
        if let Some(time) = header.time_ns {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        true
    }

    /// The samples have a count and a sum of periods so far.
    pub fn finish(self, builder: Builder, warnings: &mut Vec<String>) -> Result<Profile> {
        let others: Vec<_> =
            self.left_out.iter().map(|(event, count)| format!("{event} ({count})")).collect();
        let others = others.join(", ");
        if let Some(wanted) = self.wanted.as_ref().filter(|_| !others.is_empty()) {
            ensure!(self.event.is_some(), "it has no event '{wanted}', only {others}");
        }
        let event = String::from_utf8_lossy(self.event.as_deref().unwrap_or_default());
        if self.wanted.is_none() && !others.is_empty() {
            warnings
                .push(format!("read the samples of {event} and left out those of {others}; --event chooses"));
        }
        let is_clock = matches!(plain_name(&event), "cpu-clock" | "task-clock");
        let weight = match plain_name(&event) {
            _ if is_clock => ValueType::cpu(),
            "" => ValueType::new("events", "count"),
            name => ValueType::new(name, "count"),
        };
        let mut profile = builder.finish(Metadata {
            sample_types: vec![ValueType::samples(), weight.clone()],
            ..Metadata::default()
        });
        ensure!(!profile.samples.is_empty(), "line 1: it looks like perf script text, but has no sample");
        if profile.total() > 0 {
            let period = profile.total() / profile.total_of(profile.metadata.count_column());
            (profile.metadata.period_type, profile.metadata.period) = (Some(weight), period);
        } else {
            profile.select_sample_type("samples")?;
            self.hertz.filter(|_| is_clock).into_iter().for_each(|hertz| profile.assume_frequency(hertz));
        }
        let metadata = &mut profile.metadata;
        let span = self.times.map_or(0, |(first, last)| i64::try_from(last - first).unwrap_or(0));
        metadata.duration_ns =
            if span > 0 { span.saturating_add(metadata.period_ns().unwrap_or(0)) } else { 0 };
        metadata.notes.hosts.extend(self.host);
        metadata.notes.kernels.extend(self.kernel);
        if !event.is_empty() {
            metadata.notes.events.push(event.into());
        }
        Ok(profile)
    }
}

/// `cycles`, from `cycles:ppp`, `cycles/freq=99/` or `cpu_core/cycles/u`. A tracepoint keeps both its parts.
fn plain_name(event: &str) -> &str {
    let is_modifiers = |text: &str| text.bytes().all(|byte| b"ukhpPGHSDIWeb".contains(&byte));
    let event = event.rsplit_once(':').filter(|(_, last)| is_modifiers(last)).map_or(event, |(name, _)| name);
    let mut parts = event.split('/');
    let (first, second) = (parts.next().unwrap_or_default(), parts.next());
    second.filter(|name| !name.is_empty() && !name.contains('=')).unwrap_or(first)
}
