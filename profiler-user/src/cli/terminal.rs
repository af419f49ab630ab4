//! All that goes to stderr. Every line is made harmless here, whoever chose its words.

use std::io::{IsTerminal, stderr};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::Duration;

use log::{Level, LevelFilter, Log, Metadata, Record};
use profiler_profiles::printable;
use profiler_support::sync::lock;

/// How long the main thread waits for a reader that has been keeping up.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// Whether the cursor is on a progress line.
static HAS_PROGRESS: Mutex<bool> = Mutex::new(false);

fn write(text: &str, is_progress: bool) {
    let mut has_progress = lock(&HAS_PROGRESS);
    let erase = if std::mem::replace(&mut *has_progress, is_progress) { "\r\x1b[K" } else { "" };
    let text = format!("{erase}{text}");
    if !text.is_empty() {
        super::stderr::write(&text);
    }
    drop(has_progress);
    // Only this thread prints results and starts commands, whose output should follow what it has said.
    if std::thread::current().name() == Some("main") && !super::stderr::is_stuck_for(FLUSH_TIMEOUT) {
        super::stderr::flush(FLUSH_TIMEOUT);
    }
}

/// Gives the last messages a moment to be read, when it is dropped.
pub struct FlushAtExit;

impl Drop for FlushAtExit {
    fn drop(&mut self) {
        super::stderr::flush(Duration::from_secs(2));
    }
}

/// The usual message would block on a full pipe, and the thread would never be seen to die.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let thread = std::thread::current();
        say(format!("profiler: the thread {} {panic}", thread.name().unwrap_or_default()).replace('\n', " "));
    }));
}

pub fn say(line: impl AsRef<str>) {
    write(&format!("{}\n", printable(line.as_ref())), false);
}

pub fn shows_progress() -> bool {
    stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// Whether keys pressed in the terminal signal our process group.
pub fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp()))
}

pub fn columns(terminal: impl AsFd) -> Option<usize> {
    rustix::termios::tcgetwinsize(terminal).ok().map(|size| size.ws_col.into()).filter(|&columns| columns > 0)
}

/// Replaces the previous progress line. The next [`say`] erases it.
pub fn progress(line: &str) {
    write(&line.chars().take(columns(stderr()).unwrap_or(80) - 1).collect::<String>(), true);
}

pub fn end_progress() {
    write("", false);
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let is_ours = metadata.target().starts_with("profiler");
        metadata.level() <= log::max_level() && (is_ours || log::max_level() == LevelFilter::Trace)
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let prefix = match record.level() {
                Level::Error | Level::Warn => "warning: ",
                _ if record.target().starts_with("profiler_ebpf") => "bpf: ",
                Level::Info if record.target().starts_with("profiler") => "",
                _ => "debug: ",
            };
            say(format!("{prefix}{}", record.args()));
        }
    }

    fn flush(&self) {}
}

/// Our own warnings and notices always show. `-v` adds our debug messages and the BPF programs'; `-vv` those of libraries too.
pub fn start_logging(verbosity: u8) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(
            [LevelFilter::Info, LevelFilter::Debug, LevelFilter::Trace][usize::from(verbosity.min(2))],
        );
    }
}
