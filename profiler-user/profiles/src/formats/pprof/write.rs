//! Writes pprof files.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::messages;
use crate::formats::comments;
use crate::profile::{Function, Label, LabelValue, Location, Profile, Sample, ValueType};

/// Beyond this many bytes, thorough compression would keep the user waiting, and could pack a file so tightly that a
/// reader takes it for a bomb.
const FAST_COMPRESSION_ABOVE: usize = 2 << 20;
/// A service compresses every window, and higher levels take much longer to save little.
const USUAL_COMPRESSION: Compression = Compression::new(3);

pub(in crate::formats) fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let is_large = rough_encoded_bytes(profile) > FAST_COMPRESSION_ABOVE;
    let mut writer = PprofWriter::new(out, if is_large { Compression::fast() } else { USUAL_COMPRESSION });
    writer.append(profile)?;
    writer.finish()
}

fn rough_encoded_bytes(profile: &Profile) -> usize {
    let labels = |sample: &Sample| profile.label_sets[sample.label_set as usize].len();
    let samples = profile.samples.iter().map(|sample| 2 * sample.stack.len() + 7 * labels(sample));
    let locations = profile.locations.iter().map(|location| 10 + 8 * location.lines.len());
    let functions = profile.functions.iter().map(|it| it.name.len() + it.system_name.len());
    let values = profile.label_sets.iter().flatten().map(|label| label.value.text().len());
    samples.chain(locations).chain(functions).chain(values).sum()
}

/// Writes one file from several profiles, so that they need never be in memory together. Protobuf messages that
/// follow each other read as one.
pub struct PprofWriter<W: Write> {
    gzip: GzEncoder<W>,
    written: Rows,
}

/// How many rows each table of the file has so far.
#[derive(Clone, Copy, Default)]
struct Rows {
    mappings: u64,
    locations: u64,
    functions: u64,
    strings: i64,
}

impl<W: Write> PprofWriter<W> {
    fn new(out: W, level: Compression) -> Self {
        Self { gzip: GzEncoder::new(out, level), written: Rows::default() }
    }

    pub fn fast(out: W) -> Self {
        Self::new(out, Compression::fast())
    }

    /// The first part gives the file its sample types, its period and its time. Any part may add comments.
    pub fn append(&mut self, profile: &Profile) -> io::Result<()> {
        let (before, comments) = (self.written, comments::write(&profile.metadata.notes));
        // pprof sums the functions that have one name.
        let distinct_names = profile.distinct_names();
        let mut strings = Strings { table: [""].into_iter().collect(), before: before.strings };
        let label_sets: Vec<_> = profile.label_sets.iter().map(|set| strings.encoded_labels(set)).collect();
        let mut tables = if before.strings == 0 { strings.metadata(profile) } else { Default::default() };
        tables.comments = comments.iter().map(|comment| strings.index(comment)).collect();
        tables.mappings = mappings(profile, before, &mut strings);
        let locations = profile.locations.iter().zip(before.locations + 1..);
        tables.locations = locations.map(|(row, id)| location(row, id, before)).collect();
        let functions = profile.functions.iter().zip(0..).map(|(row, index)| {
            let name = distinct_names.get(&index).unwrap_or(&row.name);
            strings.function(row, name, id(before.functions, index))
        });
        tables.functions = functions.collect();
        tables.strings = strings.table.iter().map(|text| text.as_bytes().to_vec()).collect();
        self.written = Rows {
            mappings: before.mappings + tables.mappings.len() as u64,
            locations: before.locations + tables.locations.len() as u64,
            functions: before.functions + tables.functions.len() as u64,
            strings: before.strings + tables.strings.len() as i64,
        };
        self.gzip.write_all(&tables.encode_to_vec())?;
        drop(tables);
        self.write_samples(&profile.samples, before, &label_sets)
    }

    /// They are most of a file, so they share their buffers, and each set of labels is encoded only once.
    fn write_samples(&mut self, samples: &[Sample], before: Rows, label_sets: &[Vec<u8>]) -> io::Result<()> {
        /// The field 2 of a profile, which has a length.
        const SAMPLE_KEY: u8 = 2 << 3 | 2;
        let (mut message, mut body, mut bytes) = (messages::Sample::default(), Vec::new(), Vec::new());
        for batch in samples.chunks(64) {
            bytes.clear();
            for sample in batch {
                message.location_ids.clear();
                message.location_ids.extend(sample.stack.iter().map(|&index| id(before.locations, index)));
                message.values.clone_from(&sample.values);
                body.clear();
                message.encode(&mut body)?;
                body.extend_from_slice(&label_sets[sample.label_set as usize]);
                bytes.push(SAMPLE_KEY);
                prost::encode_length_delimiter(body.len(), &mut bytes)?;
                bytes.extend_from_slice(&body);
            }
            self.gzip.write_all(&bytes)?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.gzip.finish().map(drop)
    }
}

/// Parca needs each id to be the row's position plus one.
fn id(rows_before: u64, index: u32) -> u64 {
    rows_before + u64::from(index) + 1
}

fn location(location: &Location, own_id: u64, before: Rows) -> messages::Location {
    let lines = location.lines.iter().map(|line| messages::Line {
        function_id: id(before.functions, line.function),
        line: line.line,
        discriminator: line.discriminator,
    });
    messages::Location {
        id: own_id,
        mapping_id: location.mapping.map_or(0, |index| id(before.mappings, index)),
        address: location.address,
        lines: lines.collect(),
    }
}

fn mappings<'a>(profile: &'a Profile, before: Rows, strings: &mut Strings<'a>) -> Vec<messages::Mapping> {
    // Without these flags pprof looks for names in whichever local file has the same path.
    let mut symbolized = vec![true; profile.mappings.len()];
    let unnamed = profile.locations.iter().filter(|location| location.lines.is_empty());
    unnamed.filter_map(|location| location.mapping).for_each(|mapping| symbolized[mapping as usize] = false);
    let rows = profile.mappings.iter().zip(symbolized).zip(before.mappings + 1..);
    rows.map(|((mapping, symbolized), id)| messages::Mapping {
        id,
        memory_start: mapping.start,
        memory_limit: mapping.limit,
        file_offset: mapping.file_offset,
        filename: strings.index(&mapping.path),
        build_id: strings.index(&mapping.build_id),
        has_functions: symbolized,
        has_filenames: symbolized,
        has_line_numbers: symbolized,
        has_inline_frames: symbolized,
        htlhash: strings.index(&mapping.htlhash),
    })
    .collect()
}

struct Strings<'a> {
    table: IndexSet<&'a str, RandomState>,
    /// How many the earlier parts have.
    before: i64,
}

impl<'a> Strings<'a> {
    fn index(&mut self, text: &'a str) -> i64 {
        // Readers take only the index 0 for a field that is not set.
        if text.is_empty() { 0 } else { self.before + self.table.insert_full(text).0 as i64 }
    }

    fn metadata(&mut self, Profile { metadata, .. }: &'a Profile) -> messages::Profile {
        messages::Profile {
            sample_types: metadata.sample_types.iter().map(|value| self.value_type(value)).collect(),
            default_sample_type: metadata.default_sample_type.as_ref().map_or(0, |name| self.index(name)),
            time_nanos: metadata.start_ns,
            duration_nanos: metadata.duration_ns,
            period_type: metadata.period_type.as_ref().map(|value| self.value_type(value)),
            period: metadata.period,
            ..Default::default()
        }
    }

    fn value_type(&mut self, value: &'a ValueType) -> messages::ValueType {
        messages::ValueType { name: self.index(&value.name), unit: self.index(&value.unit) }
    }

    /// As the fields of a sample.
    fn encoded_labels(&mut self, labels: &'a [Label]) -> Vec<u8> {
        let labels = labels.iter().map(|label| self.label(label)).collect();
        messages::Sample { labels, ..Default::default() }.encode_to_vec()
    }

    fn label(&mut self, label: &'a Label) -> messages::Label {
        let key = self.index(&label.key);
        match &label.value {
            LabelValue::Text(text) => messages::Label { key, text: self.index(text), number: 0, unit: 0 },
            LabelValue::Number { value, unit } => {
                messages::Label { key, text: 0, number: *value, unit: self.index(unit) }
            }
        }
    }

    fn function(&mut self, function: &'a Function, name: &'a str, id: u64) -> messages::Function {
        // pprof takes a name that equals its system name for C++, and strips `<…>` and `(…)` from it.
        let system_name = if function.system_name == name { "" } else { &function.system_name };
        messages::Function {
            id,
            name: self.index(name),
            system_name: self.index(system_name),
            filename: self.index(&function.file),
            start_line: function.start_line,
            start_file: self.index(&function.start_file),
        }
    }
}
