//! The runtimes whose programs' functions the profiler cannot read.

use profiler_profiles::{Mapping, Profile};

/// How the name of each one's binary begins, and what is said about it.
const UNREAD: [(&[&str], &str); 2] = [
    (&["beam.smp"], "Erlang's and Elixir's functions are not shown, unless the runtime writes a perf map."),
    (&["luajit", "libluajit"], "LuaJIT's Lua functions are not shown: its stacks have native frames only."),
];

/// A line for each of them that has frames in the profile.
pub fn report(profile: &Profile) -> impl Iterator<Item = String> {
    let mappings = || profile.locations.iter().filter_map(|location| profile.mapping_of(location));
    UNREAD.into_iter().filter_map(move |(starts, line)| {
        let is_its = |mapping: &Mapping| starts.iter().any(|start| mapping.file_name().starts_with(start));
        mappings().any(is_its).then(|| line.to_owned())
    })
}
