//! `profiler man` and `profiler completions`, both made from the flags themselves.

use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::table::print;

const SYNOPSIS: &str = r".SH SYNOPSIS
\fBprofiler\fR [\fIOPTIONS\fR] [\fB\-\-\fR \fICOMMAND\fR...]
.br
\fBprofiler\fR \fISUBCOMMAND\fR [\fIOPTIONS\fR] [\fIARGUMENTS\fR]
";
const EXIT_STATUS: &str = r#".SH "EXIT STATUS"
0 done, also after Ctrl\-C; 1 failed; 2 wrong usage; 3 a \fBdiff\fR gate failed; 4 it could not tell.
With COMMAND it is the command's own, and 125, 126 and 127 mean what they do for \fBenv\fR(1).
"#;

pub fn completions(shell: Shell, mut root: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "profiler", &mut script);
    print(script)
}

/// One page for all commands, in which a group of flags that several share stands once.
pub fn man(root: Command) -> Result<()> {
    let mut command = root.disable_help_subcommand(true).subcommand_value_name("SUBCOMMAND");
    command.build();
    let main = Man::new(command.clone());
    let mut page = rendered(&main, Man::render_title)? + &rendered(&main, Man::render_name_section)?;
    page += SYNOPSIS;
    page += &rendered(&main, Man::render_description_section)?;
    page += &rendered(&main, Man::render_options_section)?;
    let mut described = headings(&command);
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let shared: Vec<_> = headings(subcommand).intersection(&described).cloned().collect();
        described.extend(headings(subcommand));
        let own = Man::new(subcommand.clone().mut_args(|flag| {
            let is_shared =
                flag.get_help_heading().is_some_and(|heading| shared.iter().any(|it| it == heading));
            let is_hidden =
                is_shared || flag.is_hide_set() || flag.is_global_set() || flag.get_id() == "help";
            flag.hide(is_hidden)
        }));
        page += &format!(".SH \"PROFILER {}\"\n", subcommand.get_name().to_uppercase());
        for section in
            [Man::render_synopsis_section, Man::render_description_section, Man::render_options_section]
        {
            let text =
                rendered(&own, section)?.replace(".SH SYNOPSIS\n", "").replace(".SH DESCRIPTION", ".PP");
            page += &text.replace(".SH OPTIONS\n", "").replace("\n.SH ", "\n.SS ");
        }
        if !shared.is_empty() {
            let groups = shared.join("; ").to_uppercase();
            page += &format!(".PP\nIt also takes the options under {groups}, above.\n");
        }
    }
    if let Some(examples) = command.get_after_help() {
        let examples = examples.to_string().replace("Examples:\n", "").replace('-', "\\-");
        page += &format!(".SH EXAMPLES\n.nf\n{examples}\n.fi\n");
    }
    print(page + EXIT_STATUS)
}

fn rendered(man: &Man, section: fn(&Man, &mut dyn io::Write) -> io::Result<()>) -> Result<String> {
    let mut text = Vec::new();
    section(man, &mut text)?;
    Ok(String::from_utf8(text)?)
}

fn headings(command: &Command) -> BTreeSet<String> {
    command.get_arguments().filter_map(|flag| flag.get_help_heading()).map(str::to_owned).collect()
}
