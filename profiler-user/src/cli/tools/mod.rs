//! The commands that work on saved profiles.

pub mod convert;
mod diff;
mod info;
mod manual;
pub mod reading;
pub mod table;
mod top;
mod tree;
pub mod usage;
mod words;

use anyhow::Result;
use clap::Subcommand;

use super::privileges;

#[derive(Subcommand)]
pub enum Command {
    /// Show where the time went: by function, label or binary, or as a tree
    Top(top::TopArguments),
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
}

/// `root` describes the whole command line, for the man page and completions.
pub fn run(command: Command, root: fn() -> clap::Command) -> Result<u8> {
    privileges::as_user(|| match command {
        Command::Top(arguments) => top::run(&arguments),
        Command::Info(arguments) => info::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Completions { shell } => manual::completions(shell, root()),
        Command::Man => manual::man(root()),
        Command::Convert(arguments) => convert::run(&[arguments.file], &arguments.writing),
        Command::Merge(arguments) => convert::run(&arguments.files, &arguments.writing),
    })
}
