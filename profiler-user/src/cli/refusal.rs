//! One line for a command line that does not parse, with a hint for those who are used to perf.

use clap::error::{ContextKind, ErrorKind};

/// `is_recording` says that the command line names no subcommand.
pub fn explain(mut error: clap::Error, is_recording: bool) -> String {
    let is_unknown = matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    let word = error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
    let Some(word) = word.filter(|_| is_unknown).map(ToString::to_string) else { return one_line(&error) };
    // This is clap's advice to write `-- -g`, which would run `-g` as a program.
    error.remove(ContextKind::Suggested);
    let hint = if is_recording { recording_hint(&word) } else { toolbox_hint(&word) };
    match hint {
        Some(hint) => format!("there is no '{word}'; {hint}"),
        None if is_recording && !word.starts_with('-') => {
            format!("{}; to profile a program, put -- before it", one_line(&error))
        }
        None => one_line(&error),
    }
}

/// What takes the place of a subcommand of perf's, or of a flag of `perf record`.
fn recording_hint(word: &str) -> Option<&'static str> {
    Some(match word {
        "record" => "recording needs no subcommand, as in: profiler -p PID, or profiler -- COMMAND",
        "report" => "profiler top ranks functions, and profiler top --tree shows the call tree",
        "script" => "profiler convert profile.pb.gz -o - prints the stacks as folded text",
        "stat" => "this is a sampling profiler, so keep using perf stat for counts alone",
        "-g" | "--call-graph" => "whole stacks are always recorded, so leave it out",
        "-a" | "--all-cpus" => {
            "with no scope and no command, the whole machine is profiled; -d sets for how long"
        }
        "-t" | "--tid" => {
            "record the process with -p, and then choose the thread: profiler top --where tid=TID"
        }
        "-G" => "--cgroup, --container and --unit choose a cgroup",
        "--off-cpu" => "--wall records the time off the CPU",
        _ => return None,
    })
}

/// What takes the place of a flag of `perf report` or `perf top`.
fn toolbox_hint(word: &str) -> Option<&'static str> {
    Some(match word {
        "-i" | "--input" => "name the profile without a flag",
        "-g" | "--call-graph" => "profiler top shows stacks with --tree, --callers or --callees",
        "--stdio" => "the output is always plain text, so leave it out",
        "-p" | "--pid" => {
            "this reads saved profiles: record with profiler -p PID, or filter with --where pid=PID"
        }
        _ => return None,
    })
}

/// Leaves out the usage, which clap would print as well.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    let lines: Vec<_> = lines.map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join(" ").trim_start_matches("error: ").replace(" tip: ", "; ")
}
