//! Makes names harmless for terminals and text formats.

use std::borrow::Cow;

/// Puts a visible stand-in for each character that could end a line, steer a terminal, reorder the
/// text around it, or make an XML file invalid.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_plain_ascii && text.chars().any(|character| stand_in(character).is_some()) {
        text.chars().map(|character| stand_in(character).unwrap_or(character)).collect()
    } else {
        Cow::Borrowed(text)
    }
}

fn stand_in(character: char) -> Option<char> {
    const CONTROL_PICTURES: u32 = 0x2400;
    let code = u32::from(character);
    let replaced = match code {
        0x20..0x7f => false,
        0..0x20 => return char::from_u32(CONTROL_PICTURES + code),
        0x7f => return Some('␡'),
        // C1 controls, then the line and paragraph separators.
        0x80..=0x9f | 0x2028 | 0x2029 => true,
        // Bidirectional marks, embeddings, overrides and isolates.
        0x061c | 0x200e | 0x200f | 0x202a..=0x202e | 0x2066..=0x2069 => true,
        // The byte order mark and the non-characters.
        0xfeff | 0xfdd0..=0xfdef => true,
        _ => code & 0xfffe == 0xfffe,
    };
    replaced.then_some(char::REPLACEMENT_CHARACTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_not_copied() {
        assert!(matches!(printable("<T as Größe>::関数 (x; y)"), Cow::Borrowed(_)));
    }

    #[test]
    fn harmful_characters_become_visible() {
        assert_eq!(printable("a\n\x1b[2J\x7f"), "a␊␛[2J␡");
        assert_eq!(printable("\u{9b}\u{2028}\u{202e}\u{2066}\u{ffff}\u{1fffe}"), "�".repeat(6));
    }

    #[test]
    fn no_control_survives_and_every_stand_in_is_itself_printable() {
        let everything: String = ('\0'..=char::MAX).collect();
        let shown = printable(&everything);
        assert!(!shown.chars().any(char::is_control));
        assert_eq!(shown.chars().count(), everything.chars().count());
        assert!(matches!(printable(&shown), Cow::Borrowed(_)));
    }
}
