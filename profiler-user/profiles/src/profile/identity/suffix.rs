//! Chooses the suffixes for the rows that have one name: by parameters, then by file, then by line.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::origin::{Origin, place, tails};

/// One for each row, and equal for the rows of one function. All are empty if there is no clash. A row of which too
/// little is known to tell gets none.
pub fn suffixes(origins: &[Origin]) -> Vec<String> {
    let mut suffixes = vec![String::new(); origins.len()];
    if origins.iter().all(|origin| *origin == origins[0]) {
        return suffixes;
    }
    for (parameters, rows) in by_parameters(origins.iter().copied().enumerate().collect()) {
        for (file, rows) in by_file(rows) {
            for (line, rows) in by_line(rows) {
                let best = rows.iter().map(|(_, origin)| (origin.detail(), origin.file)).max();
                let file_name = best.and_then(|(_, path)| tails(path).next()).filter(|_| line.is_some());
                let place = file.or(file_name).map(|file| place(file, line.unwrap_or(0)));
                let suffix =
                    [parameters.as_deref(), place.as_deref()].map(Option::unwrap_or_default).concat();
                rows.iter().for_each(|&(index, _)| suffixes[index].clone_from(&suffix));
            }
        }
    }
    suffixes
}

type Rows<'a> = Vec<(usize, Origin<'a>)>;
/// The rows that have each key. Without a clash they all have `None`.
type Groups<'a, K> = HashMap<Option<K>, Rows<'a>>;

fn undivided<K: Eq + Hash>(rows: Rows) -> Groups<K> {
    [(None, rows)].into_iter().collect()
}

fn by_parameters(rows: Rows) -> Groups<String> {
    let symbols: HashSet<_> = rows.iter().map(|(_, it)| it.symbol).filter(|it| !it.is_empty()).collect();
    // Demangling is slow.
    if symbols.len() < 2 {
        return undivided(rows);
    }
    divide(rows, Origin::parameters)
}

/// A file is known by the shortest tail of its path that no other file of the same build has.
fn by_file(rows: Rows<'_>) -> Groups<'_, &str> {
    let (mut paths, mut ambiguous) = (HashMap::default(), HashSet::default());
    for (_, origin) in &rows {
        let Some(path) = origin.defining_file() else { continue };
        for tail in tails(path) {
            if *paths.entry((origin.build, tail)).or_insert(path) != path {
                ambiguous.insert(tail);
            }
        }
    }
    divide(rows, |origin| {
        let path = origin.defining_file()?;
        Some(tails(path).find(|tail| !ambiguous.contains(tail)).unwrap_or(path))
    })
}

fn by_line(rows: Rows) -> Groups<i64> {
    let mut builds = HashMap::<_, HashSet<_>>::default();
    for (_, origin) in rows.iter().filter(|(_, origin)| origin.start_line != 0) {
        builds.entry(origin.build).or_default().insert(origin.start_line);
    }
    // Once lines have moved between builds, nothing says which function became which.
    let all_lines: HashSet<_> = builds.values().flatten().collect();
    if builds.values().all(|lines| lines.len() < all_lines.len()) {
        return undivided(rows);
    }
    divide(rows, |origin| Some(origin.start_line).filter(|&line| line != 0))
}

/// Divides the rows if one build has two keys. A row without a key goes with those that start on its line.
fn divide<'a, K: Clone + Eq + Hash>(
    rows: Rows<'a>,
    key_of: impl Fn(&Origin<'a>) -> Option<K>,
) -> Groups<'a, K> {
    let keys: Vec<_> = rows.iter().map(|(_, origin)| key_of(origin)).collect();
    let (mut of_build, mut of_line, mut has_clash) = (HashMap::default(), HashMap::default(), false);
    for ((_, origin), key) in rows.iter().zip(&keys) {
        let Some(key) = key else { continue };
        has_clash |= *of_build.entry(origin.build).or_insert(key) != key;
        if origin.start_line != 0 {
            let only_key = of_line.entry(origin.start_line).or_insert(Some(key));
            only_key.take_if(|other| *other != key);
        }
    }
    // A row of no known build may be of any.
    has_clash |= of_build.get("").is_some_and(|key| of_build.values().any(|other| other != key));
    if !has_clash {
        return undivided(rows);
    }
    let mut groups = Groups::default();
    for (row, key) in rows.into_iter().zip(&keys) {
        let key = key.as_ref().or_else(|| *of_line.get(&row.1.start_line)?);
        groups.entry(key.cloned()).or_default().push(row);
    }
    groups
}
