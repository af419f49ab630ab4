use profiler_tests::Workspace;

use crate::printed;

#[test]
fn bash_completes_commands_and_their_flags() {
    let workspace = Workspace::empty();
    let completed = |words: &str, last: usize| {
        let script = format!(
            r#"set +u; source <($PROFILER completions bash); COMP_WORDS=(profiler {words}); COMP_CWORD={last}
            _profiler profiler "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        );
        workspace.succeed(&script).stdout
    };
    assert_eq!(completed("mer", 1), "merge\n");
    assert_eq!(completed("diff --fail", 2), "--fail-above\n");
    for shell in ["zsh", "fish"] {
        assert!(printed(&workspace, &format!("completions {shell}")).contains("fail-above"));
    }
}

#[test]
fn the_man_page_has_every_command_and_flag() {
    let workspace = Workspace::empty();
    let page = printed(&workspace, "man").replace("\\-", "-");
    for command in
        ["", "top", "annotate", "info", "convert", "merge", "diff", "symbolize", "history", "serve", "doctor"]
    {
        assert!(page.contains(format!("PROFILER {}", command.to_uppercase()).trim_end()), "{command}");
        let help = printed(&workspace, &format!("{command} --help"));
        let flags =
            help.split(|it: char| !it.is_ascii_alphanumeric() && it != '-').filter(|it| it.starts_with("--"));
        flags.for_each(|flag| assert!(page.contains(flag), "{command} {flag}"));
    }
}
