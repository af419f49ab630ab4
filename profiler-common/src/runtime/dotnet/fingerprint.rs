//! Telling code that can be freed from whatever takes its place.
//!
//! Another method may come to have all the same addresses, so the hash covers what the name is made from: a dynamic
//! method's name itself, or else the method's row and its module's version id.

use super::{Image, Layout, Method};
use crate::hash::mix;
use crate::runtime::{Memory, try_member};

/// No more of a dynamic method's name is hashed, or shown.
pub const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Copy)]
enum Stage {
    Method,
    Name,
    Image,
    Metadata,
}

#[derive(Clone, Copy)]
pub struct Fingerprint {
    pub hash: u64,
    stage: Stage,
    /// Of what the stage reads.
    address: u64,
    name_bytes: u64,
    image: Image,
}

impl Fingerprint {
    #[inline(always)]
    pub fn new(method: u64) -> Self {
        let image = Image { base: 0, is_mapped: false };
        Self { hash: mix(0, method), stage: Stage::Method, address: method, name_bytes: 0, image }
    }

    /// Does a bounded part of the work, and returns whether that was the last.
    #[inline(always)]
    pub fn advance(&mut self, memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<bool> {
        match self.stage {
            Stage::Method => match Method::read(memory, layout, self.address)? {
                Method::Dynamic { name } => (self.stage, self.address) = (Stage::Name, name),
                Method::Defined { row, in_type } => {
                    self.hash = mix(self.hash, row.into());
                    (self.stage, self.address) = (Stage::Image, in_type);
                }
            },
            Stage::Name => {
                let word: u64 = try_member(memory, self.address, self.name_bytes as u32)?;
                // The lowest bit that is set in this lies in the first zero byte.
                let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
                self.hash = mix(self.hash, word & (zeros ^ zeros.wrapping_sub(1)));
                self.name_bytes = self.name_bytes.wrapping_add(8);
                return Some(zeros != 0 || self.name_bytes >= MAX_NAME_BYTES as u64);
            }
            Stage::Image => {
                let module = Method::module_of(memory, layout, self.address)?;
                (self.stage, self.image) = (Stage::Metadata, Image::of_module(memory, layout, module)?);
                return Some(self.image.base == 0);
            }
            Stage::Metadata => {
                self.hash = mix(self.hash, Image::version_id(memory, self.image.metadata(memory)?)?);
                return Some(true);
            }
        }
        Some(false)
    }
}
