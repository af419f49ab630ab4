//! The words in a function's name.

/// Whether the name has one of these words, which are in lower case. `WaitOnLock` and `futex_wait` have "wait", and
/// `clock_gettime` does not have "lock".
pub fn has_any(name: &str, wanted: &[&str]) -> bool {
    words(name).any(|word| wanted.iter().any(|wanted| word.eq_ignore_ascii_case(wanted)))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    let continues = |before: &u8, next: &u8| {
        before.is_ascii_alphabetic()
            && (next.is_ascii_lowercase() || before.is_ascii_uppercase() && next.is_ascii_uppercase())
    };
    name.as_bytes().chunk_by(continues).filter_map(|word| str::from_utf8(word).ok())
}
