//! The commands that work on saved profiles.

mod annotate;
mod convert;
mod diff;
mod history;
mod info;
mod inputs;
mod lines;
mod manual;
mod reading;
mod serve;
mod symbolize;
mod table;
mod top;
mod tree;
mod words;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Add names to a saved profile, from --debug-dir or debuginfod
    Symbolize(symbolize::SymbolizeArguments),
    /// Show where the time went: by function, line, label or binary, or as a tree
    Top(top::TopArguments),
    /// Show a function's source, and its instructions, with the time of each line
    Annotate(annotate::AnnotateArguments),
    /// Show where, when and how a profile was taken, and what was lost
    Info(info::InfoArguments),
    /// Write a profile in another format
    Convert(convert::ConvertArguments),
    /// Sum profiles, from any hosts and at any mix of rates
    Merge(convert::MergeArguments),
    /// Show what grew and shrank between two profiles, and fail a build on a real rise
    Diff(diff::DiffArguments),
    /// Print a completion script, as in: source <(profiler completions bash)
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the man page, as in: profiler man | man -l -
    Man,
    /// Show stores or saved profiles in a browser
    Serve(serve::ServeArguments),
    /// Show a function's CPU time in each window of a store
    History(history::HistoryArguments),
}

/// `root` describes the whole command line, for the man page and completions.
pub fn run(command: Command, root: fn() -> clap::Command) -> Result<u8> {
    match command {
        Command::Symbolize(arguments) => symbolize::run(arguments)?,
        Command::Top(arguments) => top::run(&arguments)?,
        Command::Annotate(arguments) => annotate::run(&arguments)?,
        Command::Info(arguments) => info::run(&arguments)?,
        Command::Convert(arguments) => convert::run(&[arguments.file], &arguments.writing)?,
        Command::Merge(arguments) => convert::run(&arguments.files, &arguments.writing)?,
        Command::Diff(arguments) => return diff::run(&arguments),
        Command::Completions { shell } => manual::completions(shell, root())?,
        Command::Man => manual::man(root())?,
        Command::Serve(arguments) => serve::run(&arguments)?,
        Command::History(arguments) => history::run(&arguments)?,
    }
    Ok(0)
}
