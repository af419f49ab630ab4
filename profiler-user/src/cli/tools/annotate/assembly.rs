//! A function's instructions with their time, by the source line that each was compiled from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use profiler_code::binary::{DebugFinder, file_name};
use profiler_code::disassembly::{Disassembler, Instruction};
use profiler_code::symbols::SourceFrame;
use profiler_profiles::{CodeKind, FrameTable, Function, Mapping, Places, Profile, SelfAndTotal};

pub struct Assembly<'a> {
    profile: &'a Profile,
    table: &'a FrameTable<'a>,
    finder: DebugFinder,
    /// By frame and mapping.
    sampled: BTreeMap<u32, BTreeMap<u32, Vec<Sampled<'a>>>>,
    /// The latest mapping's binary. Functions that match one pattern mostly share it.
    latest: Option<(u32, Disassembler)>,
}

struct Sampled<'a> {
    address: u64,
    file: &'a str,
    line: usize,
    time: SelfAndTotal,
}

#[derive(Default)]
pub struct Code {
    /// By file and line, each in the order of addresses.
    pub lines: BTreeMap<(String, usize), Vec<TimedInstruction>>,
    /// Why some are missing.
    pub notes: Vec<String>,
}

pub struct TimedInstruction {
    pub address: u64,
    pub text: String,
    /// The inlined function that it is from, with its file and line.
    pub inlined: Option<String>,
    pub time: SelfAndTotal,
}

impl<'a> Assembly<'a> {
    pub fn new(
        profile: &'a Profile,
        table: &'a FrameTable<'a>,
        wanted: &[bool],
        debug_dirs: &[PathBuf],
    ) -> Self {
        let places = Places::new(profile, table, |place| {
            let mapping = place.location.mapping.filter(|_| wanted[place.frame as usize])?;
            Some((place.frame, mapping, place.location.address, place.file, place.line_number()))
        });
        let mut sampled = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for ((frame, mapping, address, file, line), time) in places.sums() {
            sampled.entry(frame).or_default().entry(mapping).or_default().push(Sampled {
                address,
                file,
                line,
                time,
            });
        }
        Self { profile, table, finder: DebugFinder::new(debug_dirs.into(), None), sampled, latest: None }
    }

    pub fn of_frame(&mut self, frame: u32) -> Code {
        let mut code = Code::default();
        let Some(by_mapping) = self.sampled.remove(&frame) else {
            code.notes.push("There are no instructions: the profile has no addresses.".into());
            return code;
        };
        for (mapping, sampled) in by_mapping {
            if let Err(cause) = self.add(frame, mapping, &sampled, &mut code) {
                let path = &self.profile.mappings[mapping as usize].path;
                code.notes.push(format!("There are no instructions from {path}: {cause:#}."));
            }
        }
        code
    }

    fn add(&mut self, frame: u32, index: u32, sampled: &[Sampled], code: &mut Code) -> Result<()> {
        let mapping = &self.profile.mappings[index as usize];
        let binary = match self.latest.take() {
            Some((latest, binary)) if latest == index => binary,
            _ => self.open(mapping)?,
        };
        let (_, binary) = self.latest.insert((index, binary));
        let sampled = sampled.iter().filter(|it| it.address != 0);
        let mut sampled: Vec<_> =
            sampled.filter_map(|it| Some((binary.address(mapping, it.address)?, it))).collect();
        sampled.sort_by_key(|&(address, _)| address);
        let instructions = binary.functions_at(sampled.iter().map(|&(address, _)| address))?;
        ensure!(!instructions.is_empty(), "the profile's addresses are not in its code");
        let name = self.table.plain_name(frame);
        for Instruction { addresses, text, frames } in instructions {
            // A caller's address is within its call instruction.
            let [first, end] =
                [addresses.start, addresses.end].map(|at| sampled.partition_point(|it| it.0 < at));
            let (samples, mut time) = (&sampled[first..end], SelfAndTotal::default());
            samples.iter().for_each(|(_, sampled)| time.add(sampled.time));
            let own_frame = frames.iter().find(|frame| frame.function.name == name);
            let line = match (samples.first(), own_frame) {
                (Some((_, sampled)), _) => (sampled.file.into(), sampled.line),
                (None, Some(frame)) => (frame.function.file.clone(), frame.line.try_into().unwrap_or(0)),
                (None, None) if frames.is_empty() => (String::new(), 0),
                // The function was inlined, and this is its caller's code.
                (None, None) => continue,
            };
            let inlined =
                frames.first().filter(|frame| frames.len() > 1 && frame.function.name != name).map(place);
            let instruction = TimedInstruction { address: addresses.start, text, inlined, time };
            code.lines.entry(line).or_default().push(instruction);
        }
        Ok(())
    }

    fn open(&self, mapping: &Mapping) -> Result<Disassembler> {
        ensure!(mapping.kind == CodeKind::Native && !mapping.path.starts_with('['), "its code is in no file");
        Disassembler::open(mapping, self.profile.metadata.start_ns, &self.finder)
            .map_err(|cause| anyhow!("{cause:#}; put the binary that was sampled in a --debug-dir"))
    }
}

fn place(SourceFrame { function: Function { name, file, .. }, line, .. }: &SourceFrame) -> String {
    format!("{name} {}:{line}", file_name(file))
}
