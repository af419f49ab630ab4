//! What a pprof file's rows refer to: other rows by id, and strings by index.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use super::wire::{Message, Value};
use crate::profile::{CodeKind, Function, Label, LabelValue, MAX_TEXT_BYTES, Mapping, ValueType};

/// The positions of one table's rows, by id.
pub struct Ids {
    table: &'static str,
    /// So many rows at the start have the ids 1, 2, 3 and so on. Usually that is all of them.
    in_order: u64,
    others: HashMap<u64, u32>,
}

impl Ids {
    pub fn new(table: &'static str) -> Self {
        Self { table, in_order: 0, others: HashMap::default() }
    }

    pub fn add(&mut self, id: u64) -> Result<()> {
        ensure!(id != 0, "a {} has no id", self.table);
        if self.others.is_empty() && id == self.in_order + 1 {
            self.in_order = id;
            return Ok(());
        }
        let position = self.in_order as u32 + self.others.len() as u32;
        let is_new = id > self.in_order && self.others.insert(id, position).is_none();
        ensure!(is_new, "two {}s have the id {id}", self.table);
        Ok(())
    }

    #[inline]
    pub fn index(&self, id: u64) -> Result<u32> {
        if id.wrapping_sub(1) < self.in_order {
            return Ok(id as u32 - 1);
        }
        self.others.get(&id).copied().with_context(|| format!("{} {id} is used but missing", self.table))
    }
}

pub struct Strings<'a> {
    table: Vec<&'a [u8]>,
    /// A file can refer to one long string any number of times.
    budget: usize,
}

impl<'a> Strings<'a> {
    pub fn new(table: Vec<&'a [u8]>) -> Self {
        Self { table, budget: MAX_TEXT_BYTES }
    }

    pub fn get(&mut self, index: u64) -> Result<String> {
        let bytes = self.table.get(index as usize);
        let bytes = bytes.with_context(|| format!("string {} is used but missing", index as i64))?;
        let left = self.budget.checked_sub(bytes.len() + size_of::<String>());
        self.budget =
            left.with_context(|| format!("its text is over the limit of {} MiB", MAX_TEXT_BYTES >> 20))?;
        // One name in broken UTF-8 should not make a file unreadable.
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned))
    }

    pub fn value_type(&mut self, row: Message) -> Result<ValueType> {
        let [name, unit] = row.numbers()?;
        Ok(ValueType { name: self.get(name)?, unit: self.get(unit)? })
    }

    pub fn mapping(&mut self, mut row: Message, ids: &mut Ids) -> Result<Mapping> {
        let [mut id, mut start, mut limit, mut file_offset, mut path, mut build_id, mut htlhash] = [0; 7];
        while let Some(field) = row.field()? {
            match field {
                (1, Value::Number(number)) => id = number,
                (2, Value::Number(address)) => start = address,
                (3, Value::Number(address)) => limit = address,
                (4, Value::Number(offset)) => file_offset = offset,
                (5, Value::Number(index)) => path = index,
                (6, Value::Number(index)) => build_id = index,
                (1000, Value::Number(index)) => htlhash = index,
                _ => {}
            }
        }
        ids.add(id)?;
        let (path, build_id, htlhash) = (self.get(path)?, self.get(build_id)?, self.get(htlhash)?);
        Ok(Mapping { kind: CodeKind::of_path(&path), path, build_id, htlhash, start, limit, file_offset })
    }

    pub fn function(&mut self, mut row: Message, ids: &mut Ids) -> Result<Function> {
        let [mut id, mut name, mut system_name, mut file, mut start_line, mut start_file] = [0; 6];
        while let Some(field) = row.field()? {
            match field {
                (1, Value::Number(number)) => id = number,
                (2, Value::Number(index)) => name = index,
                (3, Value::Number(index)) => system_name = index,
                (4, Value::Number(index)) => file = index,
                (5, Value::Number(number)) => start_line = number,
                (1000, Value::Number(index)) => start_file = index,
                _ => {}
            }
        }
        ids.add(id)?;
        let name = self.get(name)?;
        let system_name = Some(self.get(system_name)?).filter(|other| *other != name).unwrap_or_default();
        Ok(Function {
            name,
            system_name,
            file: self.get(file)?,
            start_line: start_line as i64,
            start_file: self.get(start_file)?,
        })
    }

    pub fn label_set(&mut self, rows: &[Message]) -> Result<Vec<Label>> {
        let mut labels = Vec::with_capacity(rows.len());
        for row in rows {
            let [key, text, number, unit] = row.numbers()?;
            let value = if text == 0 && (number != 0 || unit != 0) {
                LabelValue::Number { value: number as i64, unit: self.get(unit)? }
            } else {
                LabelValue::Text(self.get(text)?)
            };
            labels.push(Label { key: self.get(key)?, value });
        }
        labels.sort();
        Ok(labels)
    }
}
