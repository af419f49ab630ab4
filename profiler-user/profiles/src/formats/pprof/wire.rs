//! Protobuf's fields, read in place. Unlike generated code this copies nothing and knows each offset.

use anyhow::{Error, Result, anyhow};

/// A tag and a number.
pub const MAX_HEADER_BYTES: usize = 20;

/// What is left of a message, or of a packed list.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub bytes: &'a [u8],
    /// The offset in the file at which `bytes` ends.
    end: usize,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(Message<'a>),
    /// 32 or 64 bits, which pprof does not use.
    Fixed,
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, end: bytes.len() }
    }

    pub fn starting_at(bytes: &'a [u8], offset: usize) -> Self {
        Self { bytes: &bytes[offset..], end: bytes.len() }
    }

    pub fn offset(&self) -> usize {
        self.end - self.bytes.len()
    }

    #[cold]
    fn fault(&self, what: &str) -> Error {
        anyhow!("offset {}: {what}", self.offset())
    }

    #[inline]
    fn number(&mut self) -> Result<u64> {
        let mut value = 0;
        for (index, &byte) in self.bytes.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.bytes = &self.bytes[index + 1..];
                return Ok(value);
            }
        }
        Err(self.fault("the pprof data is damaged or cut short"))
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<Self> {
        let Some((taken, rest)) = self.bytes.split_at_checked(length as usize) else {
            return Err(self.fault("the pprof data is damaged or cut short"));
        };
        self.bytes = rest;
        Ok(Self { bytes: taken, end: self.end - rest.len() })
    }

    /// The next field's number and value.
    #[inline]
    pub fn field(&mut self) -> Result<Option<(u64, Value<'a>)>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let start = *self;
        let tag = self.number()?;
        let value = match tag & 7 {
            _ if tag < 8 => return Err(start.fault("the pprof data is damaged")),
            0 => Value::Number(self.number()?),
            2 => Value::Bytes(self.number().and_then(|length| self.take(length))?),
            1 => self.take(8).map(|_| Value::Fixed)?,
            5 => self.take(4).map(|_| Value::Fixed)?,
            _ => return Err(start.fault("the pprof data is damaged")),
        };
        Ok(Some((tag >> 3, value)))
    }

    /// The next field's number, and how many of its bytes are still to come.
    pub fn header(&mut self) -> Result<(u64, u64)> {
        let mut ahead = *self;
        let tag = ahead.number()?;
        if tag < 8 || tag & 7 != 2 {
            return self.field().map(|_| (tag >> 3, 0));
        }
        let length = ahead.number()?;
        *self = ahead;
        Ok((tag >> 3, length))
    }

    /// Fields 1 to N of a message of numbers. One that is absent is 0.
    #[inline]
    pub fn numbers<const N: usize>(mut self) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        while let Some((field, value)) = self.field()? {
            if let (Some(slot), Value::Number(number)) = (numbers.get_mut(field as usize - 1), value) {
                *slot = number;
            }
        }
        Ok(numbers)
    }
}

impl Value<'_> {
    /// The numbers in one field of a list, packed or not.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        match self {
            Self::Number(number) => visit(number)?,
            Self::Bytes(mut list) => {
                while !list.bytes.is_empty() {
                    visit(list.number()?)?;
                }
            }
            Self::Fixed => {}
        }
        Ok(())
    }
}
