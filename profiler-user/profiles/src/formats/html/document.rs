//! Puts the page together: one document, whose policy allows its own script and style and nothing else.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

macro_rules! modules {
    ($($name:literal)*) => { [$(include_str!(concat!("page/", $name, ".js"))),*] };
}

/// They become one module, so each follows those that it imports, and no two may declare the same name.
const MODULES: &[&str] = &modules!(
    "dom" "units" "names" "colours" "state" "tree" "boxes" "pprof" "downloads" "served" "lines" "embedded" "tooltip"
    "describe" "paint" "flame" "filters" "plot" "brush" "timeline" "functions" "source" "details" "header" "change"
    "comparison" "live" "save" "shortcuts" "answers" "exact" "loader" "main"
);
const STYLE: &str =
    concat!(include_str!("page/theme.css"), include_str!("page/layout.css"), include_str!("page/source.css"));
const BODY: &str = include_str!("page/body.html");

pub struct Document {
    pub html: String,
    /// Its Content-Security-Policy.
    pub policy: String,
}

impl Document {
    /// The page that asks its server for data.
    pub fn served() -> Self {
        let (start, end, policy) = surroundings("self");
        Self { html: start + &end, policy }
    }
}

/// The page that holds its own data, while that is being written.
pub(super) struct DataDocument<W> {
    out: W,
    end: String,
}

impl<W: Write> DataDocument<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        let (start, end, _) = surroundings("none");
        write!(out, "{start}<script id=\"data\" type=\"application/json\">")?;
        Ok(Self { out, end })
    }

    pub fn write_json(&mut self, piece: &str) -> io::Result<()> {
        // In JSON, `<` can only be inside a string. Without it, nothing can end the element.
        self.out.write_all(piece.replace('<', r"\u003c").as_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        write!(self.out, "</script>\n{}", self.end)
    }
}

/// The document before and after its data, and its policy. `server` says whom it may ask for data.
fn surroundings(server: &str) -> (String, String, String) {
    let script = script();
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; img-src data:; connect-src '{server}'; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
        digest(&script),
        digest(STYLE),
    );
    let start = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <style>{STYLE}</style>\n{BODY}"
    );
    (start, format!("<script type=\"module\">{script}</script>\n</html>\n"), policy)
}

fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

fn digest(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}
