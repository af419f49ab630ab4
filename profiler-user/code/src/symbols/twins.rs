//! Telling identical functions that were folded into one from the aliases of a single function.

use profiler_profiles::{Function, twins};

use super::table::Found;

/// The function of a symbol, with a hint in its name if it has twins. `aliases` are all the symbols for its code.
/// `described` is the function that DWARF has there, which comes first since the lines are its own.
pub fn function(
    symbol: &Found,
    aliases: &[Found],
    described: &str,
    demangle: impl Fn(&str) -> Function,
) -> Function {
    let mut functions: Vec<_> = aliases.iter().filter_map(|alias| own_function(alias, &demangle)).collect();
    // A constructor has two symbols, and an exported function is in two tables.
    functions.sort_by(|one, other| one.name.cmp(&other.name));
    functions.dedup_by(|one, other| one.name == other.name);
    if functions.len() < 2 {
        return demangle(&symbol.name);
    }
    let described = demangle(described).name;
    let first = functions.remove(functions.iter().position(|it| it.name == described).unwrap_or(0));
    let name = twins::name(&first.name, &functions[0].name, functions.len() > 1);
    let system_name = if first.system_name.is_empty() { first.name } else { first.system_name };
    Function { name, system_name, ..first }
}

/// `None` for what may be only another name of a function. In C such a name is weak, reserved or versioned.
fn own_function(alias: &Found, demangle: impl Fn(&str) -> Function) -> Option<Function> {
    let function = demangle(&alias.name);
    let is_mangled = !alias.name.starts_with(&function.name);
    (is_mangled || !(alias.is_weak || alias.name.starts_with('_') || alias.name.contains('@')))
        .then_some(function)
}
