//! OCaml's symbols: `caml`, a path of modules, the function, and a number that changes from build to build.

/// The number goes, except from a function that has no other name.
pub fn name(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("caml").filter(|path| path.starts_with(char::is_uppercase))?;
    let mut name = String::new();
    while let Some(first) = rest.chars().next() {
        // Versions differ in what they put between the parts: `__`, `.` or `$`.
        let (character, length) = match escaped(rest) {
            Some(escape) => escape,
            None if rest.starts_with("__") && !name.ends_with('.') => ('.', 2),
            None if first == '$' => ('.', 1),
            None => (first, first.len_utf8()),
        };
        name.push(character);
        rest = &rest[length..];
    }
    let (_, function) = name.split_once('.')?;
    if let Some((plain, number)) = function.rsplit_once('_')
        && number.parse::<u32>().is_ok()
        && plain.rsplit('.').next() != Some("fun")
    {
        name.truncate(name.len() - number.len() - 1);
    }
    Some(name)
}

/// An operator's character as `$3e` or `$$3e`, and the length of that.
fn escaped(text: &str) -> Option<(char, usize)> {
    let digits = text.strip_prefix("$$").or(text.strip_prefix('$'))?;
    let code = u8::from_str_radix(digits.get(..2)?, 16).ok().filter(u8::is_ascii_graphic)?;
    Some((code.into(), text.len() - digits.len() + 2))
}
