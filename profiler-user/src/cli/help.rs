//! What `-h` prints: one screen for a new user. `--help` is made from the flags, and has them all.

use std::ffi::OsString;

use clap::Command;

pub const EXAMPLES: &str = "Examples:
  sudo profiler                        profile the whole machine, until Ctrl-C
  sudo profiler -d 30s -p 1234         profile a server and its workers
  sudo profiler --wall -p 1234         see where it waits, too
  sudo profiler -o build.svg -- make   profile a command from its start
  profiler top                         list the hottest functions afterwards";

const OVERVIEW: &str = "Usage: profiler [OPTIONS] [-- COMMAND...]   record a profile
       profiler SUBCOMMAND [OPTIONS]        work with saved profiles

A recording writes profile.svg, profile.pb.gz and profile.folded by default.

What to profile (by default, the whole machine):
  -p, --pid PID          these processes and their descendants
      --comm GLOB        processes with this name
      --container NAME   a container; there are also --unit and --cgroup
  -- COMMAND...          this command and its descendants

What to record (by default, CPU time):
      --wall             time off the CPU, too
      --memory           the memory that each stack makes resident, too
  -e, --event NAME       another event, such as page-faults or cache-misses
  -F, --freq HZ          samples a second on each CPU; 99 by default
  -d, --duration TIME    stop after this long, such as 30s or 5m

Where it goes:
  -o, --output FILE      .svg, .html, .pb.gz, .folded and more; repeatable
      --listen PORT      a live page in the browser
      --store DIR        a history on disk
      --otlp URL         a collector; there are also --pyroscope and --parca

Subcommands (each has its own -h):
  top                    rank functions, lines or processes, or show a call tree
  annotate               show a function's source with the time of each line
  diff                   compare two profiles, and fail a build on a regression
  info, history          describe a profile; follow a function through a store
  convert, merge         write a profile in another format; sum several
  serve                  show saved profiles or stores in a browser
  symbolize              add missing names from debug files
  doctor                 check what this kernel and these privileges allow
  man, completions       print the man page or a shell's completion script

--help lists every option.";

/// Gives `command` the short page if `words` ask for it. A subcommand's `-h` is not affected.
pub fn shorten_if_asked(command: Command, words: &[OsString]) -> Command {
    let is_asked = words.iter().take_while(|&word| word != "--").any(|word| word == "-h");
    if is_asked { command.override_help(format!("{EXAMPLES}\n\n{OVERVIEW}")) } else { command }
}
