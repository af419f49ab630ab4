//! The lines of one function, for the page's source view. The index has no lines, so this reads the windows.

use anyhow::Result;
use profiler_profiles::{FrameTable, Symbol, printable};

use crate::source::{FunctionLines, Listing, SourceFiles};
use crate::store::{Archive, Selection};

/// What a line takes in the sum, and with the text around it in the answer.
const ROW_BYTES: usize = 4096;

pub(super) fn listings(
    archive: &Archive,
    selection: &Selection,
    is_chosen: impl Fn(Symbol) -> bool,
    sources: &SourceFiles,
) -> Result<Vec<Listing>> {
    let (mut sum, mut memory) = (FunctionLines::default(), archive.budget.reserve_nothing());
    archive.each_window(selection, |window| {
        let table = FrameTable::new(&window);
        let frames = 0..table.frames.len() as u32;
        let wanted: Vec<_> = frames.map(|frame| is_chosen(Symbol::of_key(&table.key(frame)))).collect();
        if wanted.contains(&true) {
            FunctionLines::of_frames(&window, &table, &wanted).into_values().for_each(|lines| sum.add(lines));
        }
        Ok(memory.resize(sum.rows() * ROW_BYTES)?)
    })?;
    let listings = sum.listings(sources).into_iter();
    Ok(listings.map(|listing| Listing { file: printable(&listing.file).into(), ..listing }).collect())
}
