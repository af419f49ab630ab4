//! From a linker's symbol to the name in the source.

mod cpp_outline;
mod d;
mod input;
mod ocaml;

#[cfg(test)]
mod language_tests;

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use super::Function;

/// Longer names are cut. A few hundred mangled bytes can stand for gigabytes.
const MAX_NAME_BYTES: usize = 4096;

/// Marks of a compiler's copy of a whole function, or of its rarely run blocks.
const COPY_SUFFIXES: [&str; 7] =
    [".constprop.", ".isra.", ".cold", ".llvm.", ".lto_priv.", ".localalias", ".__uniq."];

/// C++ names lose their parameters and Rust names their hash. The symbol stays in `system_name`.
pub fn function(symbol: &str, file: String) -> Function {
    let unversioned =
        symbol.split_once('@').filter(|(_, rest)| *rest != "plt").map_or(symbol, |(name, _)| name);
    let (base, plt) = unversioned.strip_suffix("@plt").map_or((unversioned, ""), |base| (base, "@plt"));
    let copied_at = COPY_SUFFIXES.iter().filter_map(|suffix| find_suffix(base, suffix)).min();
    let name = demangle(&base[..copied_at.unwrap_or(base.len())]) + plt;
    let system_name = if name == symbol { String::new() } else { symbol.into() };
    Function { name, system_name, file, ..Function::default() }
}

/// The same for a name in another tool's text, which may be demangled already, or name generated code.
pub fn printed(text: &str) -> Function {
    if text.starts_with("_Z") || text.starts_with("_R") || !text.contains([' ', ':', '(', '<']) {
        let function = function(text, String::new());
        // Only a symbol's version follows `@`, and no library has one in lower case.
        let is_cut_wrongly =
            text.rsplit_once('@').is_some_and(|(_, rest)| rest != "plt" && !is_version(rest));
        if !is_cut_wrongly && !function.name.is_empty() {
            return function;
        }
    }
    let clone = [" (.llvm.", " [clone ."].iter().filter_map(|mark| text.find(mark)).min();
    let name = &text[..clone.unwrap_or(text.len())];
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_ending = |rest: &str| is_hash(rest.split_once(".llvm.").map_or(rest, |(hash, _)| hash));
    let name = match name.rsplit_once("::h").filter(|(_, rest)| is_ending(rest)) {
        Some((path, _)) => unescaped_rust(path),
        None => name.into(),
    };
    let system_name = if name == text { String::new() } else { text.into() };
    Function { system_name, ..Function::named(name) }
}

fn is_version(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
}

/// A C++ demangler leaves Rust's `$LT$` and `..` in a path. Mangled anew, it can be demangled properly.
fn unescaped_rust(path: &str) -> String {
    if !path.contains('$') || path.contains([' ', '<']) {
        return path.into();
    }
    let parts: String = path.split("::").map(|part| format!("{}{part}", part.len())).collect();
    rustc_demangle::try_demangle(&format!("_ZN{parts}E")).map_or(path.into(), |name| format!("{name:#}"))
}

fn find_suffix(symbol: &str, suffix: &str) -> Option<usize> {
    let (at, _) = symbol.rmatch_indices(suffix).next()?;
    let rest = &symbol[at + suffix.len()..];
    let fits = if suffix.ends_with('.') {
        rest.starts_with(|first: char| first.is_ascii_hexdigit() && !first.is_ascii_lowercase())
    } else {
        rest.is_empty() || rest.starts_with('.')
    };
    // Rust writes `::` as `..`, so there a module called `cold` is no suffix.
    (at > 0 && fits && !symbol[..at].ends_with('.')).then_some(at)
}

/// The symbol itself if it is not mangled.
pub fn demangle(symbol: &str) -> String {
    let mut name = Bounded::default();
    let done = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if is_rust(symbol) => write!(name, "{rust:#}").is_ok(),
        _ => symbol.starts_with("_Z") && write_cpp(symbol, &mut name).is_some(),
    };
    if !done && !name.was_cut {
        let other = cpp_outline::outline(symbol).or_else(|| d::name(symbol)).or_else(|| ocaml::name(symbol));
        name = Bounded::default();
        name.write_str(other.as_deref().unwrap_or(symbol)).ok();
    }
    name.text
}

pub(super) fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.contains("17h") && rustc_demangle::try_demangle(symbol).is_ok()
}

/// The name with its parameters. A runtime's system name has them already.
pub(super) fn signature(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return Some(symbol.into());
    }
    let (mut name, options) = (Bounded::default(), DemangleOptions::new().no_return_type());
    cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.text)
}

fn write_cpp(symbol: &str, name: &mut Bounded) -> Option<()> {
    /// GCC has a dot inside some names, such as that of a coroutine's frame, so a suffix may begin at a later one.
    const MAX_DOTS: usize = 8;
    let mut ends = symbol.match_indices('.').take(MAX_DOTS).map(|(at, _)| at).chain([symbol.len()]);
    let (parsed, suffix) =
        ends.find_map(|end| Some((cpp_demangle::Symbol::new(&symbol[..end]).ok()?, &symbol[end..])))?;
    parsed.structured_demangle(name, &DemangleOptions::new().no_params().no_return_type()).ok()?;
    name.write_str(suffix).ok()
}

#[derive(Default)]
struct Bounded {
    text: String,
    was_cut: bool,
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if self.was_cut {
            return Err(fmt::Error);
        }
        let fits = part.floor_char_boundary(MAX_NAME_BYTES - self.text.len());
        self.text.push_str(&part[..fits]);
        self.was_cut = fits < part.len();
        if self.was_cut {
            self.text.push('…');
            return Err(fmt::Error);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_the_source() {
        for (symbol, name) in [
            ("main", "main"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.cold", "parse"),
            ("parse.part.0", "parse.part.0"),
            ("pkg.coldStart", "pkg.coldStart"),
            ("_ZN5shape6Circle4areaEi", "shape::Circle::area"),
            ("_ZN5shape6Circle4areaEi.cold", "shape::Circle::area"),
            ("_Z3sumIiET_S0_", "sum<int>"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_ZN32_$LT$a..cold..T$u20$as$u20$X$GT$1f17h0123456789abcdefE", "<a::cold::T as X>::f"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
            ("_Zbroken", "_Zbroken"),
        ] {
            let function = function(symbol, String::new());
            assert_eq!(function.name, name);
            assert_eq!(function.system_name, if symbol == name { "" } else { symbol });
        }
    }

    #[test]
    fn names_that_other_tools_printed_read_the_same() {
        for (text, name) in [
            ("_Z4betav", "beta"),
            ("parse.isra.0", "parse"),
            ("a::Core<T,S>::poll::h0123456789abcdef", "a::Core<T,S>::poll"),
            ("a::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef (.llvm.95)", "a::{{closure}}"),
            ("f(int) [clone .cold]", "f(int)"),
            ("JS:*run /app/@scope/a.js:3", "JS:*run /app/@scope/a.js:3"),
            ("lambda@main", "lambda@main"),
        ] {
            assert_eq!(printed(text).name, name);
        }
    }

    #[test]
    fn a_long_name_is_cut_at_a_character() {
        let name = demangle(&"é".repeat(MAX_NAME_BYTES));
        assert_eq!(name, "é".repeat(MAX_NAME_BYTES / 2) + "…");
    }
}
