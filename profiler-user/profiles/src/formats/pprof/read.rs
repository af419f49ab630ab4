//! Reads pprof files, whoever wrote them. The field numbers are those in `messages`.

use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::HashMap;

use super::receive::receive;
use super::tables::{Ids, Strings};
use super::wire::{Message, Value};
use crate::formats::comments;
use crate::profile::{Line, Location, MAX_DEPTH, MAX_FRAMES, MAX_ROWS, Metadata, Profile, Sample};

const MAX_LABELS: usize = 10_000;

/// Where each row lies. Strings usually come last, so nothing can be read in one pass.
#[derive(Default)]
struct Rows<'a> {
    sample_types: Vec<Message<'a>>,
    samples: Vec<Message<'a>>,
    mappings: Vec<Message<'a>>,
    locations: Vec<Message<'a>>,
    functions: Vec<Message<'a>>,
    strings: Vec<&'a [u8]>,
    period_type: Option<Message<'a>>,
    comments: Vec<u64>,
    default_sample_type: Option<u64>,
    metadata: Metadata,
}

/// Whether a file's first fields are a profile's.
pub fn is_pprof(head: &[u8]) -> bool {
    let mut message = Message::new(head);
    let fields = std::iter::from_fn(|| message.field().ok().flatten()).take(4);
    let fits =
        fields.map(|field| matches!(field, (1..=6 | 11 | 13, Value::Bytes(_)) | (7..=15, Value::Number(_))));
    fits.reduce(|all, next| all && next).unwrap_or(false)
}

/// Reads the message, once decompressed.
pub fn read(source: impl Read) -> Result<Profile> {
    let bytes = receive(source)?;
    let rows = find_rows(Message::new(&bytes))?;
    let is_whole = !rows.sample_types.is_empty() && !rows.strings.is_empty();
    ensure!(is_whole, "offset {}: the pprof data ends without its sample types or its strings", bytes.len());
    ensure!(rows.strings[0].is_empty(), "its string table does not start with \"\"");
    let mut strings = Strings::new(rows.strings);
    let metadata = Metadata {
        sample_types: each(&rows.sample_types, |row| strings.value_type(row))?,
        period_type: rows.period_type.map(|row| strings.value_type(row)).transpose()?,
        default_sample_type: rows.default_sample_type.map(|name| strings.get(name)).transpose()?,
        notes: comments::read(rows.comments.iter().map(|&line| strings.get(line)).collect::<Result<_>>()?),
        ..rows.metadata
    };
    let [mut mapping_ids, mut function_ids, mut location_ids] =
        ["mapping", "function", "location"].map(Ids::new);
    let mut lines = 0;
    let mut profile = Profile {
        metadata,
        mappings: each(&rows.mappings, |row| strings.mapping(row, &mut mapping_ids))?,
        functions: each(&rows.functions, |row| strings.function(row, &mut function_ids))?,
        locations: each(&rows.locations, |row| {
            location(row, &mut location_ids, &mapping_ids, &function_ids, &mut lines)
        })?,
        ..Profile::default()
    };
    read_samples(&rows.samples, &mut profile, &location_ids, &mut strings)?;
    profile.remove_suffixes();
    Ok(profile)
}

fn find_rows(mut file: Message<'_>) -> Result<Rows<'_>> {
    let mut rows = Rows::default();
    while let Some(field) = file.field()? {
        match field {
            (1, Value::Bytes(row)) => rows.sample_types.push(row),
            (2, Value::Bytes(row)) => rows.samples.push(row),
            (3, Value::Bytes(row)) => rows.mappings.push(row),
            (4, Value::Bytes(row)) => rows.locations.push(row),
            (5, Value::Bytes(row)) => rows.functions.push(row),
            (6, Value::Bytes(row)) => rows.strings.push(row.bytes),
            (9, Value::Number(time)) => rows.metadata.start_ns = time as i64,
            (10, Value::Number(duration)) => rows.metadata.duration_ns = duration as i64,
            (11, Value::Bytes(row)) => rows.period_type = Some(row),
            (12, Value::Number(period)) => rows.metadata.period = period as i64,
            (13, list) => list.each(|comment| {
                ensure!(
                    rows.comments.len() < MAX_ROWS,
                    "the profile is over the limit of {MAX_ROWS} comments"
                );
                rows.comments.push(comment);
                Ok(())
            })?,
            (14, Value::Number(name @ 1..)) => rows.default_sample_type = Some(name),
            (1..=6 | 9..=12, _) => bail!("offset {}: the pprof data is damaged", file.offset()),
            _ => {}
        }
    }
    Ok(rows)
}

/// An error gets the offset of its row, unless it has a closer one.
fn each<'a, T>(rows: &[Message<'a>], mut convert: impl FnMut(Message<'a>) -> Result<T>) -> Result<Vec<T>> {
    let mut converted = Vec::with_capacity(rows.len());
    for &row in rows {
        converted.push(convert(row).map_err(|cause| match cause.to_string().starts_with("offset ") {
            true => cause,
            false => anyhow!("offset {}: {cause}", row.offset()),
        })?);
    }
    Ok(converted)
}

fn location(
    mut row: Message,
    ids: &mut Ids,
    mappings: &Ids,
    functions: &Ids,
    lines: &mut usize,
) -> Result<Location> {
    let (mut id, mut location) = (0, Location { mapping: None, address: 0, lines: Vec::new() });
    while let Some(field) = row.field()? {
        match field {
            (1, Value::Number(number)) => id = number,
            (2, Value::Number(mapping @ 1..)) => location.mapping = Some(mappings.index(mapping)?),
            (3, Value::Number(address)) => location.address = address,
            (4, Value::Bytes(row)) => {
                location.lines.push(line(row, functions)?);
                *lines += 1;
                ensure!(*lines <= MAX_ROWS, "the profile is over the limit of {MAX_ROWS} source lines");
            }
            _ => {}
        }
    }
    ids.add(id).map(|()| location)
}

fn line(mut row: Message, functions: &Ids) -> Result<Line> {
    let (mut function, mut line, mut discriminator) = (0, 0, 0);
    while let Some(field) = row.field()? {
        match field {
            (1, Value::Number(id)) => function = id,
            (2, Value::Number(number)) => line = number as i64,
            (1000, Value::Number(number)) => discriminator = number as u32,
            _ => {}
        }
    }
    Ok(Line { function: functions.index(function)?, line, discriminator })
}

fn read_samples(
    rows: &[Message],
    profile: &mut Profile,
    locations: &Ids,
    strings: &mut Strings,
) -> Result<()> {
    let types = profile.metadata.sample_types.len();
    let depths: Vec<_> = profile.locations.iter().map(|location| location.lines.len().max(1)).collect();
    // By the labels' bytes, each behind its length, so that most samples' labels are never decoded.
    let mut label_sets = HashMap::<Vec<u8>, u32>::default();
    let (mut stack, mut labels, mut key, mut frames) = (Vec::new(), Vec::new(), Vec::new(), 0);
    profile.samples = each(rows, |mut row| {
        let (mut values, mut depth) = (Vec::with_capacity(types), 0);
        stack.clear();
        labels.clear();
        key.clear();
        while let Some(field) = row.field()? {
            match field {
                (1, list) => list.each(|id| {
                    let index = locations.index(id)?;
                    depth += depths[index as usize];
                    ensure!(depth <= MAX_DEPTH, "a stack is deeper than the limit of {MAX_DEPTH} frames");
                    stack.push(index);
                    Ok(())
                })?,
                (2, list) => list.each(|value| {
                    ensure!(values.len() < types, "a sample has more values than the {types} sample types");
                    values.push(value as i64);
                    Ok(())
                })?,
                (3, Value::Bytes(label)) => {
                    ensure!(labels.len() < MAX_LABELS, "a sample is over the limit of {MAX_LABELS} labels");
                    key.extend_from_slice(&(label.bytes.len() as u32).to_le_bytes());
                    key.extend_from_slice(label.bytes);
                    labels.push(label);
                }
                _ => {}
            }
        }
        ensure!(values.len() == types, "a sample has {} values for {types} sample types", values.len());
        frames += depth;
        ensure!(frames <= MAX_FRAMES, "its stacks are over the limit of {MAX_FRAMES} frames");
        let label_set = match label_sets.get(&key) {
            Some(&known) => known,
            None => {
                profile.label_sets.push(strings.label_set(&labels)?);
                *label_sets.entry(key.clone()).or_insert(profile.label_sets.len() as u32 - 1)
            }
        };
        Ok(Sample { stack: stack.clone(), label_set, values })
    })?;
    Ok(())
}
