//! What a file says about its events and its host.

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::layout::{Fields, WRITER, attr, feature, field, misc};

const MAX_EVENTS: usize = 1 << 14;
const MAX_IDS: usize = 1 << 22;
const MAX_BUILD_IDS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Facts {
    pub events: Vec<Event>,
    ids: HashMap<u64, usize>,
    /// By path. One that is shorter than 20 bytes may be padded with zeros.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub host: Option<String>,
    pub kernel_release: Option<String>,
    pub architecture: Option<String>,
    /// We wrote it, so a caller's address lies inside its call, not after it.
    pub is_ours: bool,
    /// The wall clock minus the samples' clock.
    pub wall_offset_ns: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    kind: u32,
    config: u64,
    /// In samples a second if `is_frequency`.
    pub period: u64,
    pub is_frequency: bool,
    pub user_registers: u64,
    name: Option<String>,
    pub(super) fields: u32,
    pub(super) read_format: u64,
    pub(super) branch_format: u64,
    /// Whether other records end with some of a sample's fields.
    pub(super) has_trailers: bool,
}

impl Event {
    /// `cpu-clock` or `task-clock`, whose periods are nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.kind == attr::SOFTWARE && self.config <= 1
    }

    /// Equal for the same event on a processor's two kinds of cores.
    pub fn identity(&self) -> (u32, u64) {
        (self.kind, if self.kind == attr::HARDWARE { self.config & 0xffff_ffff } else { self.config })
    }

    /// The lowest is the best to make a CPU profile of.
    pub fn rank(&self) -> u8 {
        const DUMMY: u64 = 9;
        match self.identity() {
            _ if self.is_clock() => 0,
            (attr::HARDWARE, 0) => 0,
            (attr::SOFTWARE, DUMMY) => 2,
            _ => 1,
        }
    }

    pub fn name(&self) -> &str {
        match self.identity() {
            (attr::HARDWARE, 0) => "cycles",
            (attr::HARDWARE, 1) => "instructions",
            _ => self.name.as_deref().unwrap_or("events"),
        }
    }
}

impl Facts {
    /// For the samples of an event that is open on this machine.
    pub fn of_one_event(fields: u32, user_registers: u64) -> Self {
        Self { events: vec![Event { fields, user_registers, ..Event::default() }], ..Self::default() }
    }

    /// Takes a `perf_event_attr` of any age, and the ids that its records carry.
    pub(super) fn add_event(&mut self, attributes: &[u8], ids: &[u8]) -> Result<()> {
        ensure!(attributes.len() >= 64, "an event's description is too short");
        let word = |at: usize| Fields(attributes.get(at..).unwrap_or_default()).u64().unwrap_or(0);
        let ids = ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), self.events.len()));
        self.ids.extend(ids);
        self.events.push(Event {
            kind: word(0) as u32,
            config: word(8),
            period: word(16),
            fields: word(24) as u32,
            read_format: word(32),
            is_frequency: word(40) & attr::FREQ != 0,
            has_trailers: word(40) & attr::SAMPLE_ID_ALL != 0,
            branch_format: word(72),
            user_registers: word(80),
            name: None,
        });
        ensure!(self.events.len() <= MAX_EVENTS, "it is over the limit of {MAX_EVENTS} events");
        ensure!(self.ids.len() <= MAX_IDS, "it is over the limit of {MAX_IDS} event ids");
        Ok(())
    }

    pub(super) fn add_feature(&mut self, number: u64, content: &[u8]) -> Result<()> {
        let mut fields = Fields(content);
        match number {
            _ if content.is_empty() => {}
            feature::HOSTNAME => self.host = Some(fields.counted_text()?),
            feature::OS_RELEASE => self.kernel_release = Some(fields.counted_text()?),
            feature::ARCH => self.architecture = Some(fields.counted_text()?),
            feature::VERSION => self.is_ours = fields.counted_text()?.starts_with(WRITER),
            feature::DIR_FORMAT => {
                bail!("its samples are in other files: record without --threads or --kcore")
            }
            feature::CLOCK_DATA => {
                let (_clock, wall_ns, clock_ns) = (fields.u64()?, fields.u64()?, fields.u64()?);
                self.wall_offset_ns = Some(wall_ns.wrapping_sub(clock_ns) as i64);
            }
            feature::BUILD_ID => {
                while !fields.0.is_empty() {
                    let (_kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
                    self.add_build_id(misc, fields.take(u64::from(size).wrapping_sub(8))?)?;
                }
            }
            feature::EVENT_DESC => {
                let (count, attributes_size) = (fields.u32()?, fields.u32()?);
                for event in self.events.iter_mut().take(count as usize) {
                    let (_, ids) = (fields.take(attributes_size.into())?, fields.u32()?);
                    event.name = Some(fields.counted_text()?);
                    fields.words(ids.into())?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn add_build_id(&mut self, misc: u16, body: &[u8]) -> Result<()> {
        let mut fields = Fields(body);
        let (_pid, id, path) = (fields.u32()?, fields.take(24)?, fields.text());
        let size = if misc & misc::BUILD_ID_HAS_SIZE != 0 { id[20].min(20) } else { 20 };
        if matches!(misc & misc::MODE, misc::KERNEL | misc::USER) {
            self.build_ids.insert(path.into(), id[..size.into()].into());
        }
        ensure!(self.build_ids.len() <= MAX_BUILD_IDS, "it is over the limit of {MAX_BUILD_IDS} build ids");
        Ok(())
    }

    /// The event that a record belongs to, and its time if it has one.
    pub(super) fn event_and_time(&self, is_sample: bool, body: &[u8]) -> Result<(usize, Option<u64>)> {
        let Some(first) = self.events.first() else { bail!("a record comes before any event is described") };
        if !is_sample && !first.has_trailers {
            return Ok((0, None));
        }
        // A field lies after those that come before it in a sample, or before those that end a trailer.
        let word = |event: &Event, wanted: u32, before: u32, after: u32| {
            let words = body.as_chunks().0;
            let index = match is_sample {
                true => (event.fields & before).count_ones() as usize,
                false => words.len().checked_sub(1 + (event.fields & after).count_ones() as usize)?,
            };
            words.get(index).filter(|_| event.fields & wanted != 0).map(|word| u64::from_le_bytes(*word))
        };
        let to_time = field::IDENTIFIER | field::IP | field::TID;
        let from_id = field::STREAM_ID | field::CPU | field::IDENTIFIER;
        let id = word(first, field::IDENTIFIER, 0, 0)
            .or_else(|| word(first, field::ID, to_time | field::TIME | field::ADDR, from_id));
        // The records that perf makes up have the id 0.
        let event = id.and_then(|id| self.ids.get(&id)).copied().unwrap_or(0);
        Ok((event, word(&self.events[event], field::TIME, to_time, field::ID | from_id)))
    }
}
