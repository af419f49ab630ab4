//! The name of code that several identical functions share, once a linker or a compiler has folded them.

const BEFORE: &str = " [or ";
const MORE: &str = ", …";

/// `first [or second]`, and `first [or second, …]` if there are more.
pub fn name(first: &str, second: &str, has_more: bool) -> String {
    format!("{first}{BEFORE}{second}{}]", if has_more { MORE } else { "" })
}

/// The two functions in such a name.
pub fn functions_in(name: &str) -> Option<[&str; 2]> {
    let (first, second) = name.strip_suffix(']')?.split_once(BEFORE)?;
    Some([first, second.strip_suffix(MORE).unwrap_or(second)])
}
