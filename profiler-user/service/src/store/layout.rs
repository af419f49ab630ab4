//! The names in a store. docs/store.md describes them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use profiler_support::clock::MILLISECOND_NS;

pub(super) const VERSION: u32 = 1;
/// Holds the version. The writer keeps it locked.
pub(super) const MARKER: &str = "profiler-store";
/// Tells in which order the windows were written. Only the writer needs it.
pub(super) const ORDER: &str = "profiler-store.order";

pub(super) const HOUR_NS: i64 = 3_600_000 * MILLISECOND_NS;
/// The windows that start in one slot share an index.
pub(super) const SLOT_NS: i64 = HOUR_NS / 6;
pub const ALL_TIME: Range<i64> = i64::MIN..i64::MAX;

/// A window's file. Its times are those in its name: since the Unix epoch, cut to whole milliseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub path: PathBuf,
    pub start_ns: i64,
    pub end_ns: i64,
}

pub fn is_store(folder: &Path) -> bool {
    folder.join(MARKER).is_file()
}

/// The stores in a folder, if it holds stores and nothing else.
pub fn stores_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let entries = folder.read_dir().ok()?.map_while(Result::ok);
    let is_shown = |name: &str| !name.starts_with('.') && name != "lost+found";
    let entries = entries.filter(|entry| is_shown(&entry.file_name().to_string_lossy()));
    let mut stores =
        entries.map(|it| Some(it.path()).filter(|it| is_store(it))).collect::<Option<Vec<_>>>()?;
    stores.sort();
    Some(stores).filter(|stores| !stores.is_empty())
}

/// If the file is named as a window: its store, or the folder that it was copied to.
pub fn store_of(file: &Path) -> Option<&Path> {
    parse_window(file.file_name()?.to_str()?)?;
    let folder = file.parent()?;
    let is_hour = folder.file_name().and_then(|name| parse_hour(name.to_str()?)).is_some();
    if is_hour { folder.parent() } else { Some(folder) }
}

/// The windows that overlap `range`, oldest first. None is opened, and retention may remove one at any time.
pub fn list(folder: &Path, range: Range<i64>) -> Result<Vec<Window>> {
    let mut windows = Vec::new();
    for hour in list_by_hour(folder, range)? {
        windows.extend(hour?);
    }
    Ok(windows)
}

/// The same, an hour at a time.
pub(super) fn list_by_hour(
    folder: &Path,
    range: Range<i64>,
) -> Result<impl Iterator<Item = Result<Vec<Window>>>> {
    let mut hours = hours(folder)?;
    hours.retain(|&hour| hour < range.end);
    let mut first = hours.partition_point(|&hour| hour <= range.start);
    while first > 0 {
        first -= 1;
        // One writer's windows follow each other, so earlier hours end earlier still.
        if windows_in(folder, hours[first])?.first().is_some_and(|window| window.end_ns <= range.start) {
            break;
        }
    }
    Ok(hours.into_iter().skip(first).map(move |hour| {
        let mut windows = windows_in(folder, hour)?;
        windows.retain(|it| it.start_ns < range.end && it.end_ns.max(it.start_ns + 1) > range.start);
        Ok(windows)
    }))
}

/// The starts of the hours that have a folder, oldest first.
pub(super) fn hours(folder: &Path) -> Result<Vec<i64>> {
    let read = || {
        check_version(folder)?;
        let mut hours: Vec<_> = names(folder)?.iter().filter_map(|name| parse_hour(name)).collect();
        hours.sort_unstable();
        anyhow::Ok(hours)
    };
    read().with_context(|| format!("cannot read the store {}", folder.display()))
}

/// Oldest first.
pub(super) fn windows_in(folder: &Path, hour: i64) -> Result<Vec<Window>> {
    let folder = folder.join(hour_name(hour));
    let names = match names(&folder) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            vec![]
        }
        names => names.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let window = |name: &String| {
        let time = parse_window(name).filter(|time| floor(time.start, HOUR_NS) == hour)?;
        Some(Window { path: folder.join(name), start_ns: time.start, end_ns: time.end })
    };
    let mut windows: Vec<_> = names.iter().filter_map(window).collect();
    windows.sort_unstable_by_key(|window| (window.start_ns, window.end_ns));
    Ok(windows)
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

pub(super) fn check_version(folder: &Path) -> Result<()> {
    let path = folder.join(MARKER);
    if !path.is_file() {
        return Ok(());
    }
    let text = io::read_to_string(io::Read::take(fs::File::open(path)?, 64)).unwrap_or_else(|_| "?".into());
    // It is empty if the disk was full from the start.
    let version = if text.trim().is_empty() { Ok(VERSION) } else { text.trim().parse() };
    let version = version.ok().with_context(|| format!("its file {MARKER} does not hold a version"))?;
    ensure!(version <= VERSION, "it has version {version}, and this profiler knows only version {VERSION}");
    Ok(())
}

pub(super) fn floor(time_ns: i64, step_ns: i64) -> i64 {
    time_ns.saturating_sub(time_ns.rem_euclid(step_ns))
}

fn spell(time_ns: i64, pattern: &str) -> String {
    Timestamp::from_nanosecond(time_ns.into()).unwrap_or_default().strftime(pattern).to_string()
}

fn parse_time(text: &str) -> Option<i64> {
    Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?.as_nanosecond().try_into().ok()
}

pub(super) fn hour_name(time_ns: i64) -> String {
    spell(time_ns, "%Y-%m-%dT%H")
}

pub(super) fn parse_hour(name: &str) -> Option<i64> {
    parse_time(name).filter(|&hour| hour_name(hour) == name)
}

pub(super) fn window_name(time: &Range<i64>) -> String {
    let milliseconds = time.end / MILLISECOND_NS - time.start / MILLISECOND_NS;
    format!("{}Z_{milliseconds}ms.pb.gz", spell(time.start, "%Y%m%dT%H%M%S%.3f"))
}

pub(super) fn parse_window(name: &str) -> Option<Range<i64>> {
    let (start, milliseconds) = name.strip_suffix("ms.pb.gz")?.split_once("Z_")?;
    let start = parse_time(start)?;
    let length = i64::try_from(milliseconds.parse::<u64>().ok()?).ok()?.checked_mul(MILLISECOND_NS)?;
    Some(start..start.checked_add(length)?).filter(|time| window_name(time) == name)
}

pub(super) fn index_name(slot: i64) -> String {
    spell(slot, "%Y%m%dT%H%MZ.index")
}

pub(super) fn hour_sum_name(hour: i64) -> String {
    spell(hour, "%Y%m%dT%HZ.index")
}

fn parse_index(name: &str) -> Option<i64> {
    parse_time(name.strip_suffix("Z.index")?).filter(|&slot| index_name(slot) == name)
}

/// A file of the store's, in an hour's folder.
pub(super) enum StoreFile {
    Window(Range<i64>),
    /// With the start of its slot.
    Index(i64),
    HourSum,
}

pub(super) fn parse_file(name: &str, hour: i64) -> Option<StoreFile> {
    let (start, file) = if let Some(time) = parse_window(name) {
        (time.start, StoreFile::Window(time))
    } else if let Some(slot) = parse_index(name) {
        (slot, StoreFile::Index(slot))
    } else {
        return (name == hour_sum_name(hour)).then_some(StoreFile::HourSum);
    };
    (floor(start, HOUR_NS) == hour).then_some(file)
}
