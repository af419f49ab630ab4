//! The value of `--output`: `[FORMAT:]FILE`.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use profiler_profiles::formats::Format;
use profiler_profiles::printable;
use profiler_support::files::descriptor_named;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub format: Format,
    pub path: PathBuf,
}

impl Target {
    /// True for `-`, and for other names of stdout such as `/dev/stdout`.
    pub fn is_stdout(&self) -> bool {
        descriptor_named(&self.path) == Some(libc::STDOUT_FILENO)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Any other colon is part of the file's name, as in `12:30.svg`.
        let (prefix, rest) = text.split_once(':').unwrap_or_default();
        let named = Format::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(prefix));
        let file = if named.is_some() { rest } else { text };
        ensure!(!file.is_empty(), "the file name is missing; use - for stdout");
        let path = PathBuf::from(file);
        if let Some(format) = named {
            return Ok(Self { format, path });
        }

        let lowercase = file.to_ascii_lowercase();
        let has_ending = |format: &Format| format.endings().iter().any(|ending| lowercase.ends_with(ending));
        let is_stream = descriptor_named(&path).is_some() || file == "/dev/null";
        match Format::ALL.into_iter().find(has_ending).or(is_stream.then_some(Format::Folded)) {
            Some(format) => Ok(Self { format, path }),
            None => bail!("cannot tell the format of '{}'; {}", printable(file), choices()),
        }
    }
}

fn choices() -> String {
    let endings = Format::ALL.map(Format::endings).concat().join(", ");
    let prefixes = Format::ALL.map(|format| format!("{}:", format.name())).join(", ");
    format!("end the name in one of {endings}, or start it with one of {prefixes}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_comes_from_the_prefix_or_else_the_ending() {
        for (text, format, path) in [
            ("a.pb.gz", Format::Pprof, "a.pb.gz"),
            ("a.pprof", Format::Pprof, "a.pprof"),
            ("a.collapsed", Format::Folded, "a.collapsed"),
            ("12:30.SVG", Format::Svg, "12:30.SVG"),
            ("folded:a:b.html", Format::Folded, "a:b.html"),
            ("a.html", Format::Html, "a.html"),
            ("perf.data", Format::PerfData, "perf.data"),
            ("firefox:a.json", Format::Firefox, "a.json"),
            ("a.trace.json", Format::Chrome, "a.trace.json"),
            ("llvm:app.prof", Format::Llvm, "app.prof"),
            ("-", Format::Folded, "-"),
            ("pprof:-", Format::Pprof, "-"),
            ("/dev/fd/63", Format::Folded, "/dev/fd/63"),
        ] {
            assert_eq!(text.parse::<Target>().unwrap(), Target { format, path: path.into() });
        }
    }

    #[test]
    fn stdout_has_several_names() {
        let is_stdout = |text: &str| text.parse::<Target>().unwrap().is_stdout();
        assert_eq!(["svg:-", "/dev/stdout", "/dev/fd/1"].map(is_stdout), [true; 3]);
        assert_eq!(["svg:./-", "/dev/stderr"].map(is_stdout), [false; 2]);
    }

    #[test]
    fn a_refusal_is_one_line_with_the_choices() {
        let message = |text: &str| text.parse::<Target>().unwrap_err().to_string();
        assert!(message("a\n.txt").contains("'a␊.txt'; end the name in one of .pb.gz, .pprof, .folded"));
        assert!(message("svg:").contains("missing") && message("").contains("missing"));
    }
}
