//! Colours: a family for each kind of frame, and within it a shade that depends on the name alone.

use crate::profile::{Frame, symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Root,
    Process,
    Native,
    Kernel,
    Jit,
    Interpreted,
    /// Also markers such as `[truncated]`.
    Unnamed,
}

impl Category {
    pub const LEGEND: [(Self, &str); 6] = [
        (Self::Process, "process"),
        (Self::Native, "native"),
        (Self::Kernel, "kernel"),
        (Self::Jit, "JIT"),
        (Self::Interpreted, "interpreted"),
        (Self::Unnamed, "unnamed or marker"),
    ];

    /// `file` is the source file of the frame's function.
    pub fn of(frame: &Frame, file: &str) -> Self {
        match symbol::kind_of(&frame.name, file, frame.kind) {
            symbol::KERNEL => Self::Kernel,
            symbol::JIT => Self::Jit,
            symbol::INTERPRETED => Self::Interpreted,
            symbol::NATIVE => Self::Native,
            _ => Self::Unnamed,
        }
    }

    pub fn colour(self, name: &str) -> String {
        let hash = name
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        self.shade(hash.wrapping_mul(0x9e37_79b1) >> 24)
    }

    pub fn typical_colour(self) -> String {
        self.shade(128)
    }

    /// `position` runs from 0 to 255.
    fn shade(self, position: u32) -> String {
        let (from, to): (u32, u32) = match self {
            Self::Root => (0x3b4252, 0x3b4252),
            Self::Process => (0xbfaef0, 0xd6c8f7),
            Self::Native => (0xf8936c, 0xfdd276),
            Self::Kernel => (0x7db7ee, 0xa9dcf3),
            Self::Jit => (0x7fcf9a, 0xbbe58f),
            Self::Interpreted => (0xf29ac0, 0xf9c4e1),
            Self::Unnamed => (0xc9cdd4, 0xdfe2e6),
        };
        blend(from, to, position)
    }
}

pub const CHANGE_LEGEND: [((i64, i64), &str); 5] =
    [((0, 1), "new"), ((4, 5), "grew"), ((1, 1), "same"), ((5, 4), "shrank"), ((1, 0), "gone")];

/// Red for growth and blue for shrinking, from grey for no change to the deepest for a side alone.
pub fn change_colour((base, new): (i64, i64)) -> String {
    let change = (new as f64 - base as f64) / (base.max(new).max(1) as f64);
    let position = (change.abs().min(1.0).powf(0.6) * 255.0) as u32;
    blend(0xe6e8ec, if change > 0.0 { 0xf4604f } else { 0x4f9bf0 }, position)
}

/// `position` runs from 0 to 255.
fn blend(from: u32, to: u32, position: u32) -> String {
    let [red, green, blue] = [16, 8, 0]
        .map(|shift| ((from >> shift & 0xff) * (255 - position) + (to >> shift & 0xff) * position) / 255);
    format!("#{red:02x}{green:02x}{blue:02x}")
}
