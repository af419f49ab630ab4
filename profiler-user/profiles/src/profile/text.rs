//! Reads text files the way editors and shells save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Turns UTF-16 that has a byte order mark into UTF-8, and passes any other bytes on as they are.
pub fn utf16_as_utf8(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Reads UTF-8 or UTF-16, and returns it without a byte order mark and with `\n` for each line ending.
/// The file may be a pipe. Errors give the line and cause, and leave naming the file to the caller.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String> {
    let limit = max_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "larger than the limit of {max_mib} MiB");
    decode(&bytes)
}

/// Like [`read_text`], but bytes that are not text become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let mut utf8 = Vec::new();
    utf16_as_utf8(bytes).read_to_end(&mut utf8)?;
    let text = String::from_utf8_lossy(&utf8);
    // Joined files have a byte order mark in the middle, and DOS tools end a file with Ctrl-Z.
    Ok(text.trim_end_matches('\x1a').replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode(bytes: &[u8]) -> Result<String> {
    let text = decode_text(bytes)?;
    if let Some(fault) = text.find(['\0', char::REPLACEMENT_CHARACTER]) {
        let line = text[..fault].matches('\n').count() + 1;
        bail!("line {line}: not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8");
    }
    Ok(text)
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
            let saved = mark.clone() + &clean.replace('\n', &ending);
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            prop_assert_eq!(&decode(saved.as_bytes()).unwrap(), &clean);
            for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                match decode(&bytes) {
                    Ok(text) => prop_assert_eq!(&text, &clean),
                    Err(error) => prop_assert!(mark.is_empty() && error.to_string().contains("mark")),
                }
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
