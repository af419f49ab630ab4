//! How much of a window each collector has. In the spool that is the window's file name, which a rename
//! changes at once and without needing room on the disk.

use std::fmt::Write;

const ENDING: &str = ".unsent";
const DONE: &str = "done";

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// `PROTOCOL-HASH`, where the hash is that of the URL.
    pub key: String,
    /// The rows that it has answered; `None` when it needs no more.
    pub rows: Option<u32>,
}

/// `taken` are the keys of the other collectors, which may have the same URL.
pub fn key(protocol: &str, url: &str, taken: &[String]) -> String {
    let hash = crc32fast::hash(url.as_bytes());
    let mut keys = (0..).map(|step| format!("{protocol}-{:08x}", hash.wrapping_add(step)));
    keys.find(|key| !taken.contains(key)).unwrap_or_default()
}

pub fn file_name(number: u64, progress: &[Progress]) -> String {
    let mut name = format!("{number:010}");
    for Progress { key, rows } in progress {
        write!(name, ".{key}-{}", rows.map_or(DONE.into(), |rows| rows.to_string())).ok();
    }
    name + ENDING
}

pub fn parse_file_name(name: &str) -> Option<(u64, Vec<Progress>)> {
    let (number, progress) = name.strip_suffix(ENDING)?.split_once('.')?;
    let progress = progress.split('.').map(|it| {
        let (key, rows) = it.rsplit_once('-')?;
        Some(Progress { key: key.into(), rows: if rows == DONE { None } else { Some(rows.parse().ok()?) } })
    });
    Some((number.parse().ok().filter(|&number| number < u64::MAX / 2)?, progress.collect::<Option<_>>()?))
}

/// Hands what waits for a URL that is no longer given to a new URL of the same protocol.
pub fn adopt(progress: &mut [Progress], keys: &[String]) {
    let protocol = |key: &str| key.split('-').next().map(str::to_owned);
    for key in keys {
        if progress.iter().all(|it| it.key != *key) {
            let is_orphan = |it: &&mut Progress| it.rows.is_some() && !keys.contains(&it.key);
            let mut orphans = progress.iter_mut().filter(is_orphan);
            if let Some(orphan) = orphans.find(|it| protocol(&it.key) == protocol(key)) {
                orphan.key.clone_from(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_and_the_longest_fits_a_file_system() {
        let it = |rows| Progress { key: key("pyroscope", "http://a", &[]), rows };
        let progress = [it(Some(12)), it(None)];
        assert_eq!(parse_file_name(&file_name(7, &progress)), Some((7, progress.into())));
        assert!(file_name(1 << 32, &vec![it(Some(8_000_000)); crate::export::MAX_COLLECTORS]).len() < 256);
        for name in ["7.unsent", "x.otlp-1-0.unsent", "7.otlp-1-x.unsent", "7.otlp-1-0", "new"] {
            assert_eq!(parse_file_name(name), None, "{name}");
        }
    }

    #[test]
    fn only_a_new_url_of_the_same_protocol_takes_over() {
        let after = |name: &str, keys: &[&str]| {
            let (number, mut progress) = parse_file_name(&format!("1.{name}.unsent")).unwrap();
            adopt(&mut progress, &keys.iter().map(|&key| key.into()).collect::<Vec<_>>());
            file_name(number, &progress)[11..].replace(ENDING, "")
        };
        assert_eq!(after("otlp-a-5", &["parca-b", "otlp-c"]), "otlp-c-5");
        assert_eq!(after("otlp-a-5", &["otlp-c", "otlp-a"]), "otlp-a-5");
        assert_eq!(after("otlp-a-done.otlp-b-0", &["otlp-a"]), "otlp-a-done.otlp-b-0");
        assert_eq!(after("otlp-a-done.otlp-b-0", &["otlp-c"]), "otlp-a-done.otlp-c-0");
    }
}
