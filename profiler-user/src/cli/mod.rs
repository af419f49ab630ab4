//! The command line: one file for each command, and what they share.

mod args;
mod child;
mod collectors;
mod config;
mod doctor;
mod exit;
mod fetch;
mod listen;
mod output;
mod privileges;
mod processor;
mod record;
mod service;
mod slices;
mod stderr;
mod summary;
mod terminal;
mod tools;
mod values;
mod watch;

use std::env;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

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
    let arguments = match Arguments::try_parse_from(completed.words) {
        Ok(arguments) => arguments,
        Err(error) => return refuse(&error),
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
        Some(Command::Doctor(arguments)) => Ok(doctor::run(&arguments)),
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

/// One line, where clap would print the usage as well.
fn refuse(error: &clap::Error) -> ExitCode {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        error.print().ok();
        return ExitCode::SUCCESS;
    }
    let text = error.render().to_string();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    let lines: Vec<_> = lines.map(str::trim).filter(|line| !line.is_empty()).collect();
    let mut message = lines.join(" ").trim_start_matches("error: ").replace(" tip: ", "; ");
    if error.kind() == ErrorKind::InvalidSubcommand
        || message.starts_with("unexpected argument") && !message.contains("'-")
    {
        message += "; to profile a program, put -- before it";
    }
    say(format!("profiler: {message} (see --help)"));
    ExitCode::from(WRONG_USAGE)
}
