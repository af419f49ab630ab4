//! The commands and flags that serve the page or read a store.

mod history;
mod inputs;
mod listen;
mod serve;
mod service;

use anyhow::Result;
use clap::Subcommand;
pub use service::ServiceArguments;

use super::privileges;

#[derive(Subcommand)]
pub enum Command {
    /// Show stores or saved profiles in a browser
    Serve(serve::ServeArguments),
    /// Show a function's CPU time in each window of a store
    History(history::HistoryArguments),
}

pub fn run(command: Command) -> Result<u8> {
    privileges::as_user(|| match command {
        Command::Serve(arguments) => serve::run(&arguments),
        Command::History(arguments) => history::run(&arguments),
    })
}
