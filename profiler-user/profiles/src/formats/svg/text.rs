//! Fits text into XML and into a given width.

use std::borrow::Cow;

use crate::profile::printable;

/// For an element's content, not for an attribute.
pub fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// East Asian scripts and emoji take two columns. `flame.js` has the same rule.
fn character_columns(character: char) -> usize {
    if character < '\u{2e80}' { 1 } else { 2 }
}

pub fn columns(text: &str) -> usize {
    text.chars().map(character_columns).sum()
}

pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    let mut used = 0;
    let mut cut = 0;
    for (at, character) in text.char_indices() {
        if used < limit {
            cut = at;
        }
        used += character_columns(character);
        if used > limit {
            return format!("{}…", &text[..cut]).into();
        }
    }
    text.into()
}

/// Joins pieces into lines of at most `limit` columns, and shortens a piece that fits on none.
pub fn wrapped<'a>(pieces: impl Iterator<Item = &'a str>, separator: &str, limit: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces.map(|piece| shortened(piece, limit)) {
        match lines.last_mut() {
            Some(line) if columns(line) + columns(separator) + columns(&piece) <= limit => {
                line.extend([separator, &piece]);
            }
            _ => lines.push(piece.into()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_counts_columns() {
        assert_eq!([6, 5, 4].map(|limit| shortened("größer", limit)), ["größer", "größ…", "grö…"]);
        assert_eq!([6, 5, 4].map(|limit| shortened("関数名", limit)), ["関数名", "関数…", "関…"]);
    }

    #[test]
    fn lines_break_between_pieces() {
        assert_eq!(wrapped("a bc def ghijklm".split(' '), " ", 5), ["a bc", "def", "ghij…"]);
    }
}
