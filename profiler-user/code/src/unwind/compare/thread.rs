//! A made-up thread that is stopped at an address of one binary.

use std::ops::Range;

use foldhash::HashMap;
use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::hash::mix;
use profiler_common::unwind::guess::owns_frame_record;
use profiler_common::unwind::{
    Column, Cursor, Machine, PAGE_BYTES, PageSpan, Row, Rule, Site, Stop, Walker, arm64, find_rule,
    follow_columns, x86_64,
};

use super::oracle::memory;
use crate::unwind::{Tables, greenlet};

const SP: u64 = 0x7ffe_0000;

pub trait MadeUp: Machine {
    /// How far apart instructions may begin.
    const ALIGNMENT: u64;

    fn stopped_at(ip: u64) -> Self;
    /// With the stack pointer and, on x86-64, the instruction pointer.
    fn by_dwarf_number(&self) -> [u64; 32];
}

impl MadeUp for x86_64::Registers {
    const ALIGNMENT: u64 = 1;

    fn stopped_at(ip: u64) -> Self {
        let mut general = std::array::from_fn(|index| mix(2, index as u64));
        // It is in no system call.
        general[15] = u64::MAX;
        Self { general, ip, cs: 0x33, flags: 0, sp: SP, ss: 0 }
    }

    fn by_dwarf_number(&self) -> [u64; 32] {
        std::array::from_fn(|number| match number {
            7 => self.sp,
            16 => self.ip,
            _ => self.register(number as u8),
        })
    }
}

impl MadeUp for arm64::Registers {
    const ALIGNMENT: u64 = 4;

    fn stopped_at(ip: u64) -> Self {
        let general = std::array::from_fn(|index| mix(2, index as u64));
        Self { general, ip, sp: SP, system_call: -1, address_mask: u64::MAX, ..bytemuck::Zeroable::zeroed() }
    }

    fn by_dwarf_number(&self) -> [u64; 32] {
        std::array::from_fn(|number| self.general.get(number).copied().unwrap_or(self.sp))
    }
}

/// Its sites are file offsets.
pub struct Thread<'a, M> {
    pub registers: M,
    tables: &'a Tables,
    pages: HashMap<Site, Vec<Row>>,
}

impl<'a, M: MadeUp> Thread<'a, M> {
    pub fn new(tables: &'a Tables) -> Self {
        Self { registers: M::stopped_at(0), tables, pages: HashMap::default() }
    }

    /// Empty if it cannot be read.
    pub fn code(&self, addresses: Range<u64>) -> Vec<u8> {
        let binary = &self.tables.binary;
        let length = (addresses.end - addresses.start) as usize;
        let read = |file: &[u8]| {
            Some(binary.layout.starting_at(ElfAddress(addresses.start))?.bytes(file).get(..length)?.into())
        };
        binary.file.read(read).flatten().unwrap_or_default()
    }

    /// Such a function's rows lead on into what another greenlet has left on the stack.
    pub fn begins_greenlet(&self, address: u64) -> bool {
        let binary = &self.tables.binary;
        let rules = binary.file.read(|file| greenlet::rules(binary, file)).unwrap_or_default();
        rules.iter().any(|(addresses, _)| addresses.contains(&address))
    }

    fn rule_in(&mut self, site: Site, page: Site) -> Result<Rule, Stop> {
        const MAX_PAGES: usize = 1 << 12;
        if self.pages.len() > MAX_PAGES {
            self.pages.clear();
        }
        let offset = FileOffset(site.0 - site.0 % PAGE_BYTES);
        let rows = self.pages.entry(page).or_insert_with(|| {
            let rows = match page.column_of_page() {
                Some(column) => self.tables.page_of_column(offset, column),
                None => self.tables.page(offset),
            };
            rows.unwrap_or_default()
        });
        let span = PageSpan { first: 0, rows: rows.len() as u32 };
        find_rule(span, site.0, |at| rows.get(at as usize).copied()).ok_or(Stop::NoFile)
    }
}

impl<M: MadeUp> Walker for Thread<'_, M> {
    type Machine = M;

    fn registers(&self) -> &M {
        &self.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        Ok(memory(at))
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        let rest = self.tables.binary.layout.starting_at(ElfAddress(address)).filter(|rest| rest.executable);
        rest.map(|rest| Site(rest.offset.0)).ok_or(Stop::NotCode)
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        self.rule_in(site, site.page())
    }

    fn push(&mut self, _: Site) -> Result<(), Stop> {
        Ok(())
    }

    fn column(&mut self, site: Site, column: Column) -> Result<Rule, Stop> {
        self.rule_in(site, site.page_of_column(column))
    }

    fn callee(&mut self, _: usize) -> Option<(Site, u32)> {
        None
    }

    fn code_before(&mut self, _: u64) -> Result<u64, Stop> {
        Err(Stop::NotCode)
    }

    fn guess_rule(&mut self, _: Site, cursor: &Cursor) -> Result<Rule, Stop> {
        Ok(if owns_frame_record(self, cursor) { Rule::OWN_RECORD } else { Rule::NONE })
    }

    fn follow_columns(&mut self, site: Site, cursor: &mut Cursor) -> Result<(), Stop> {
        follow_columns(self, site, cursor)
    }

    profiler_common::direct_steps!();
}
