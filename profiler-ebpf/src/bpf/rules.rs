//! Looking up unwind rules: in the caches, and in the pages that user space has loaded.

use profiler_common::hash::GOLDEN_RATIO;
use profiler_common::unwind::guess::GUESS_SLOTS;
use profiler_common::unwind::{CacheEntry, Column, Row, Rule, Site, Stretch, find_stretch};

use super::helpers::verified_once;
use super::maps::{CACHED_RULES, CachedRule, GUESSES, PAGES, ROWS, SHARED_RULE_SLOTS, SHARED_RULES, Scratch};

/// `None` if the site's page is not loaded.
#[inline(always)]
pub fn at(scratch: &mut Scratch, site: Site) -> Option<Rule> {
    if cached_rule(scratch, site).site != site && cache_rule(scratch, site.0) == 0 {
        return None;
    }
    Some(cached_rule(scratch, site).row.rule())
}

/// Few stacks need a column, so these are not cached.
#[inline(always)]
pub fn in_column(scratch: &mut Scratch, site: Site, column: Column) -> Option<Rule> {
    search(scratch, site.page_of_column(column), site).map(|Stretch(row)| row.rule())
}

#[inline(always)]
pub fn guessed(key: u64) -> Option<Rule> {
    let entry = GUESSES.get_ptr(CacheEntry::slot(key, GUESS_SLOTS))?;
    // SAFETY: a map value. A torn one fails its checksum.
    unsafe { entry.read_volatile() }.rule(key)
}

#[inline(always)]
pub fn remember_guess(key: u64, rule: Rule) {
    if let Some(entry) = GUESSES.get_ptr_mut(CacheEntry::slot(key, GUESS_SLOTS)) {
        // SAFETY: a map value.
        unsafe { entry.write_volatile(CacheEntry::new(key, rule)) };
    }
}

/// A rule as a function's result, which is never 0.
#[inline(always)]
pub fn packed(rule: Rule) -> u64 {
    bytemuck::must_cast(Row::new(1, rule))
}

#[inline(always)]
pub fn unpacked(result: u64) -> Option<Rule> {
    (result != 0).then(|| bytemuck::must_cast::<u64, Row>(result).rule())
}

#[inline(always)]
fn cached_rule(scratch: &mut Scratch, site: Site) -> &mut CachedRule {
    // The sampled instruction seldom comes again, so it gets one slot and evicts no caller.
    let key = site.0.wrapping_mul(scratch.record.header.user_frames.min(1).into());
    &mut scratch.rules[(key.wrapping_mul(GOLDEN_RATIO) >> 32) as usize % CACHED_RULES]
}

verified_once! {
    /// 0 if the site's page is not loaded.
    fn cache_rule(scratch: &mut Scratch, site: u64) -> u32 {
        let chunk = site - site % Stretch::CHUNK_BYTES;
        let Some(entry) = SHARED_RULES.get_ptr_mut(CacheEntry::slot(chunk, SHARED_RULE_SLOTS)) else { return 0 };
        // SAFETY: a map value. A torn one fails its checksum.
        let rule = match unsafe { entry.read_volatile() }.row(chunk).and_then(|row| Stretch(row).rule_at(site)) {
            Some(rule) => rule,
            None => {
                let Some(Stretch(row)) = search(scratch, Site(site).page(), Site(site)) else { return 0 };
                // SAFETY: as above.
                unsafe { entry.write_volatile(CacheEntry::of_row(chunk, row)) };
                row.rule()
            }
        };
        *cached_rule(scratch, Site(site)) = CachedRule { site: Site(site), row: Row::new(1, rule) };
        1
    }
}

/// `None` if the page is not loaded.
#[inline(always)]
fn search(scratch: &mut Scratch, page: Site, site: Site) -> Option<Stretch> {
    (search_rows(scratch, page.0, site.0) != 0).then_some(scratch.stretch)
}

verified_once! {
    fn search_rows(scratch: &mut Scratch, page: u64, site: u64) -> u32 {
        // SAFETY: user space changes an entry only by deleting it, and the value is copied at once.
        let Some(&span) = (unsafe { PAGES.get(Site(page)) }) else { return 0 };
        let Some(stretch) = find_stretch(span, site, |index| ROWS.get(index).copied()) else { return 0 };
        scratch.stretch = stretch;
        1
    }
}
