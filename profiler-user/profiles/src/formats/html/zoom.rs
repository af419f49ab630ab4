//! The box that the page is zoomed in on, and the samples in it.

use anyhow::{Context, Result};

use crate::profile::{Profile, Symbol, SymbolTree};

/// A path has this many digits of base 36 for each box, as `page/boxes.js` writes it.
const STEP_DIGITS: usize = 6;

pub struct Zoom {
    /// The hash of each symbol on the way to the box.
    steps: Vec<u32>,
    is_bottom_up: bool,
}

impl Zoom {
    pub fn parse(path: &str, is_bottom_up: bool) -> Result<Self> {
        let step = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 36).ok();
        let steps = path.as_bytes().chunks(STEP_DIGITS).map(step).collect::<Option<_>>();
        Ok(Self { steps: steps.context("zoom is not a path that the page has made")?, is_bottom_up })
    }

    /// Keeps the samples whose stacks pass through the box.
    pub fn apply(&self, profile: &mut Profile) {
        if self.steps.is_empty() {
            return;
        }
        let mut tree = SymbolTree::default();
        let mut leaves = tree.add_up_to(usize::MAX, profile, &profile.samples).into_iter();
        let steps: Vec<_> = tree.symbols.keys().map(|key| step_of(key)).collect();
        profile.samples.retain(|_| {
            let symbols = tree.calls.symbols_upwards(leaves.next().unwrap_or_default());
            let mut path: Vec<_> = symbols.map(|symbol| steps[symbol as usize]).collect();
            if !self.is_bottom_up {
                path.reverse();
            }
            path.starts_with(&self.steps)
        });
        profile.compact();
        profile
            .metadata
            .notes
            .remarks
            .push("These are only the stacks of the box that was zoomed in on.".into());
    }
}

/// FNV-1a over UTF-16, as in `page/tree.js`.
fn step_of(key: &str) -> u32 {
    let Symbol { kind, binary, name, .. } = Symbol::of_key(key);
    let key = [kind, binary, name].join("\t");
    let hash = key
        .encode_utf16()
        .fold(0x811c_9dc5_u32, |hash, unit| (hash ^ u32::from(unit)).wrapping_mul(0x0100_0193));
    (hash ^ (hash >> 15)) % 36_u32.pow(STEP_DIGITS as u32)
}
