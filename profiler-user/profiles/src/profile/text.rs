//! Reads text files the way editors and shells save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

/// Reads UTF-8 or UTF-16, and returns it without a byte order mark and with `\n` for each line ending.
/// The file may be a pipe. Errors give the line and cause, and leave naming the file to the caller.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String> {
    let limit = max_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "larger than the limit of {max_mib} MiB");
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (text, complete) = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16_prefix(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16_prefix(bytes, u16::from_be_bytes),
        _ => utf8_prefix(bytes),
    };
    // Joined files have a byte order mark in the middle, and DOS tools end a file with Ctrl-Z.
    let text =
        text.trim_end_matches('\x1a').replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0').or((!complete).then_some(text.len())) {
        None => Ok(text),
        Some(fault) => {
            let line = text[..fault].matches('\n').count() + 1;
            Err(anyhow!("line {line}: not UTF-8 or UTF-16 text; save the file as UTF-8"))
        }
    }
}

/// The text before the first fault, and whether that is all of it.
fn utf8_prefix(bytes: &[u8]) -> (String, bool) {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    (valid.to_owned(), valid.len() == bytes.len())
}

fn utf16_prefix(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
    let complete = text.encode_utf16().count() * 2 == bytes.len();
    (text, complete)
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fault_names_its_line() {
        let message = |bytes: &[u8]| decode(bytes).unwrap_err().to_string();
        assert!(message(b"one\r\ngr\xf6\xdfe\r\n").starts_with("line 2: "));
        assert!(message(b"one\ntwo\nt\0").starts_with("line 3: "));
        assert!(message(b"\xff\xfea\0\n\0b").starts_with("line 2: "));
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(read_text(Path::new("/dev/zero"), 1).unwrap_err().to_string().contains("1 MiB"));
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn every_way_of_saving_reads_alike(
            clean in "[a-z#][a-zö関😀 \n]{0,20}",
            mark in "\u{feff}?",
            ending in "\n|\r\n|\r",
        ) {
            let saved = mark + &clean.replace('\n', &ending);
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            for bytes in [saved.as_bytes(), &utf16(u16::to_le_bytes), &utf16(u16::to_be_bytes)] {
                prop_assert_eq!(&decode(bytes).unwrap(), &clean);
            }
        }

        #[test]
        fn any_bytes_give_clean_text_or_a_line(bytes in prop::collection::vec(any::<u8>(), 0..12)) {
            match decode(&bytes) {
                Ok(text) => prop_assert!(!text.contains(['\0', '\r'])),
                Err(error) => prop_assert!(error.to_string().starts_with("line ")),
            }
        }
    }
}
