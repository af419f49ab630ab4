//! The names of types, from their rows and from the signatures of methods.

use super::metadata::Tables;
use super::reader::Blob;
use super::schema::{
    ENCLOSING_TYPE, NESTED_TYPE, TYPE_NAME, TYPE_NAMESPACE, TYPE_REF_NAME, TYPE_REF_NAMESPACE, TYPE_REF_SCOPE,
};

/// How deeply types may be nested in one another.
const MAX_NESTING: usize = 16;
/// How many types one signature may hold in all.
const MAX_TYPES: u32 = 128;

pub fn enclosing_type(tables: Tables, row: u32) -> Option<u32> {
    tables.number(ENCLOSING_TYPE, tables.rows_with(NESTED_TYPE, row)?.next()?)
}

/// For a type that this assembly defines.
pub fn type_name(tables: Tables, mut row: u32, arguments: &[String]) -> Option<String> {
    let mut parts = Vec::new();
    for _ in 0..MAX_NESTING {
        parts.push(tables.text(TYPE_NAME, row)?);
        match tables.rows_with(NESTED_TYPE, row)?.next() {
            Some(nesting) => row = tables.number(ENCLOSING_TYPE, nesting)?,
            None => return Some(join(tables.text(TYPE_NAMESPACE, row)?, &parts, arguments)),
        }
    }
    None
}

fn referenced_type_name(tables: Tables, mut row: u32, arguments: &[String]) -> Option<String> {
    const IN_TYPE: u32 = 3;
    let mut parts = Vec::new();
    for _ in 0..MAX_NESTING {
        parts.push(tables.text(TYPE_REF_NAME, row)?);
        match tables.number(TYPE_REF_SCOPE, row)? {
            scope if scope & 3 == IN_TYPE => row = scope >> 2,
            _ => return Some(join(tables.text(TYPE_REF_NAMESPACE, row)?, &parts, arguments)),
        }
    }
    None
}

/// The parts are innermost first. One such as ``Cart`1`` takes that many of the arguments.
fn join(namespace: String, parts: &[String], mut arguments: &[String]) -> String {
    let mut name = namespace;
    for part in parts.iter().rev() {
        if !name.is_empty() {
            name.push('.');
        }
        let generic =
            part.rsplit_once('`').and_then(|(plain, count)| Some((plain, count.parse::<usize>().ok()?)));
        match generic.and_then(|(plain, count)| Some((plain, arguments.split_off(..count)?))) {
            Some((plain, own)) => name += &format!("{plain}<{}>", own.join(", ")),
            None => name += part,
        }
    }
    name
}

pub struct Signature<'a> {
    tables: Tables<'a>,
    blob: Blob<'a>,
    /// The names of the generic parameters.
    of_type: &'a [String],
    of_method: &'a [String],
    types_left: u32,
}

impl<'a> Signature<'a> {
    pub fn new(tables: Tables<'a>, bytes: &'a [u8], of_type: &'a [String], of_method: &'a [String]) -> Self {
        Self { tables, blob: Blob(bytes), of_type, of_method, types_left: MAX_TYPES }
    }

    pub fn parameters(&mut self) -> Option<Vec<String>> {
        const GENERIC: u8 = 0x10;
        if self.blob.byte()? & GENERIC != 0 {
            self.blob.unsigned()?;
        }
        let count = self.blob.unsigned()?;
        let _result = self.next_type()?;
        (0..count).map(|_| self.next_type()).collect()
    }

    fn next_type(&mut self) -> Option<String> {
        const SIMPLE: [&str; 14] = [
            "void", "bool", "char", "sbyte", "byte", "short", "ushort", "int", "uint", "long", "ulong",
            "float", "double", "string",
        ];
        self.types_left = self.types_left.checked_sub(1)?;
        Some(match self.blob.byte()? {
            simple @ 0x01..=0x0e => SIMPLE[usize::from(simple - 1)].into(),
            0x0f => self.next_type()? + "*",
            0x10 => format!("ref {}", self.next_type()?),
            0x11 | 0x12 => {
                let reference = self.blob.unsigned()?;
                self.named(reference, &[])?
            }
            0x13 => self.of_type.get(self.blob.unsigned()? as usize)?.clone(),
            0x14 => self.array()?,
            0x15 => {
                let (_, reference, count) = (self.blob.byte()?, self.blob.unsigned()?, self.blob.unsigned()?);
                let arguments: Option<Vec<_>> = (0..count).map(|_| self.next_type()).collect();
                self.named(reference, &arguments?)?
            }
            0x16 => "System.TypedReference".into(),
            0x18 => "nint".into(),
            0x19 => "nuint".into(),
            0x1b => format!("delegate*<{}>", self.parameters()?.join(", ")),
            0x1c => "object".into(),
            0x1d => self.next_type()? + "[]",
            0x1e => self.of_method.get(self.blob.unsigned()? as usize)?.clone(),
            // A modifier, such as that of `in`, comes before its type.
            0x1f | 0x20 => {
                self.blob.unsigned()?;
                self.next_type()?
            }
            _ => return None,
        })
    }

    fn named(&self, reference: u32, arguments: &[String]) -> Option<String> {
        match reference & 3 {
            0 => type_name(self.tables, reference >> 2, arguments),
            1 => referenced_type_name(self.tables, reference >> 2, arguments),
            _ => None,
        }
    }

    /// One with several dimensions. Their sizes and lower bounds are left out.
    fn array(&mut self) -> Option<String> {
        const MAX_RANK: u32 = 32;
        let (element, rank) = (self.next_type()?, self.blob.unsigned()?.clamp(1, MAX_RANK));
        for _ in 0..2 {
            for _ in 0..self.blob.unsigned()? {
                self.blob.unsigned()?;
            }
        }
        Some(format!("{element}[{}]", ",".repeat(rank as usize - 1)))
    }
}
