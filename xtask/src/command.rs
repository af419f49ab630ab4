//! Running other programs, with errors that name them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

use crate::folders;

pub trait Run {
    fn start(&mut self) -> Result<Child>;

    /// Runs to the end; an error unless the program succeeds.
    fn run(&mut self) -> Result<()>;

    /// Like `run`, feeding `input` and returning the trimmed output. All input is written before any output
    /// is read, so the program must not print much until then.
    fn filter(&mut self, input: &[u8]) -> Result<String>;

    fn read(&mut self) -> Result<String> {
        self.filter(&[])
    }
}

impl Run for Command {
    fn start(&mut self) -> Result<Child> {
        self.spawn().with_context(|| {
            format!("cannot start {} (scripts/setup installs the tools)", self.get_program().display())
        })
    }

    fn run(&mut self) -> Result<()> {
        let status = self.start()?.wait()?;
        require_success(self, status)
    }

    fn filter(&mut self, input: &[u8]) -> Result<String> {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).start()?;
        child.stdin.take().context("no pipe to the child")?.write_all(input)?;
        let output = child.wait_with_output()?;
        require_success(self, output.status)?;
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

fn require_success(command: &Command, status: ExitStatus) -> Result<()> {
    let words: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    ensure!(status.success(), "`{} {}` failed ({status})", command.get_program().display(), words.join(" "));
    Ok(())
}

/// `program`, to be run at the top of the clone.
pub fn at_root(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Build scripts watch these. Leaving in the ones that describe xtask would make Cargo rebuild
    // dependencies whenever it is called by hand and by xtask in turn.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.current_dir(folders::root());
    command
}

pub fn cargo() -> Command {
    let mut command = at_root("cargo");
    command.env("CARGO_TARGET_DIR", folders::target());
    command
}

/// The folder of a runtime's version, which is fetched at its first use. `scripts/fetch` says what is in it.
pub fn fetch_runtime(runtime: &str, version: &str) -> Result<PathBuf> {
    Ok(at_root("scripts/fetch").args([runtime, version]).read()?.into())
}

pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// `program` as root, through sudo if need be.
pub fn as_root(program: &str) -> Command {
    if is_root() {
        return at_root(program);
    }
    let mut command = at_root("sudo");
    command.arg(program);
    command
}

/// This process's PATH with `folders` in front.
pub fn path_after(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(folders.into_iter().chain(env::split_paths(&inherited)))?)
}

/// This process's PATH and the system tools, which Debian leaves off a user's.
pub fn path_with_sbin() -> String {
    format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into()))
}

/// `word` as one word of a shell command.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_survives_the_shell() {
        let word = "it's $HOME; `id` \"a\\b\"\n*";
        let script = format!("printf %s {}", quote(word));
        assert_eq!(Command::new("sh").args(["-c", &script]).read().unwrap(), word);
    }

    #[test]
    fn a_failure_names_the_command() {
        let error = Command::new("sh").args(["-c", "exit 3"]).run().unwrap_err();
        assert_eq!(error.to_string(), "`sh -c exit 3` failed (exit status: 3)");
    }
}
