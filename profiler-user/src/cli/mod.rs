//! The command line: one file for each command, and what they share.

mod args;
mod child;
mod collectors;
mod config;
mod doctor;
mod ending;
mod exit;
mod fetch;
mod help;
mod listen;
mod output;
mod privileges;
mod processor;
mod record;
mod refusal;
mod service;
mod signals;
mod slices;
mod stderr;
mod summary;
mod terminal;
mod tools;
mod values;
mod watch;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use self::args::{Arguments, Command};
use self::exit::{FAILED, FAILED_AROUND_COMMAND, WRONG_USAGE, WrongUsage};
use self::terminal::say;

/// Runs the `profiler` command.
pub fn main() -> ExitCode {
    let _flush = terminal::FlushAtExit;
    terminal::report_panics();
    let complete = || config::complete(&Arguments::command(), env::args_os().collect(), env::vars_os());
    let completed = match privileges::as_user(complete) {
        Ok(completed) => completed,
        Err(error) => return fail(&error, WRONG_USAGE),
    };
    let arguments = match parse(&completed.words) {
        Ok(arguments) => arguments,
        Err(error) => return refuse(error),
    };
    // Before logging or anything else has started a thread. Without the process, threads do its work.
    let opens_others_files = matches!(arguments.command, None | Some(Command::Doctor(_)));
    let _broker = opens_others_files.then(profiler_code::binary::broker::start_process);
    terminal::start_logging(arguments.verbose);
    completed.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if arguments.command.is_none()
        && let Err(error) = arguments.record.collectors.check_usage()
    {
        return fail(&error, WRONG_USAGE);
    }
    let failed = if arguments.record.command.is_empty() { FAILED } else { FAILED_AROUND_COMMAND };
    let status = match arguments.command {
        None => watch::block_on(record::run(arguments.record)),
        Some(Command::Doctor(arguments)) => doctor::run(&arguments),
        Some(Command::Tools(command)) => privileges::as_user(|| tools::run(*command, Arguments::command)),
    };
    match status {
        Ok(status) => ExitCode::from(status),
        Err(error) => fail(&error, if error.is::<WrongUsage>() { WRONG_USAGE } else { failed }),
    }
}

fn fail(error: &anyhow::Error, status: u8) -> ExitCode {
    say(format!("profiler: {error:#}"));
    ExitCode::from(status)
}

fn parse(words: &[OsString]) -> Result<Arguments, clap::Error> {
    let matches = help::shorten_if_asked(Arguments::command(), words).try_get_matches_from(words)?;
    Arguments::from_arg_matches(&matches)
}

fn refuse(error: clap::Error) -> ExitCode {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        error.print().ok();
        return ExitCode::SUCCESS;
    }
    let subcommand =
        env::args_os().nth(1).filter(|word| Arguments::command().find_subcommand(word).is_some());
    fail(&WrongUsage(refusal::explain(error, subcommand.is_none())).into(), WRONG_USAGE)
}
