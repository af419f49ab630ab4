//! `profiler serve`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use profiler_capture::process::procfs::host_name;
use profiler_service::store::Selection;
use profiler_service::web::{Server, ServerConfig};

use super::inputs::Inputs;
use super::reading::ReadArguments;
use crate::cli::listen::{Address, ListenArguments, announce};
use crate::cli::signals::Signals;
use crate::cli::watch::block_on;

/// Without --listen. If it is taken, any free port will do.
const USUAL_PORT: u16 = 7100;

#[derive(Args)]
pub struct ServeArguments {
    /// Stores, profiles in any format, or folders of them; `-` is stdin
    #[arg(value_name = "FILE_OR_DIR", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    server: ListenArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

pub fn run(arguments: &ServeArguments) -> Result<()> {
    let server = &arguments.server;
    let bind = |port| server.bind(&Address::loopback(port));
    let (listener, mut access) = match &server.listen {
        Some(address) => server.bind(address)?,
        None => bind(USUAL_PORT).or_else(|_| bind(0))?,
    };
    server.allow_own_files(&mut access)?;
    let inputs = Inputs::open(&arguments.paths, &arguments.reading)?;
    if !inputs.has_stores {
        // Files that cannot be summed are refused now, rather than on the page.
        inputs.archive.coverage(&Selection::default())?.check_sample_type()?;
        inputs.warn_of_unmatched();
    }
    block_on(async {
        let mut signals = Signals::catch()?;
        announce(&listener, Some(&host_name()))?;
        let config = ServerConfig { access, archive: inputs.archive, recorder: None, host: None };
        let _server = Server::start(listener, config)?;
        signals.next().await;
        Ok(())
    })
}
