//! The interpreter's own functions that only run ops and make calls.

/// Each op is a function, whose time is that of the statement that it is in.
const PREFIXES: [&str; 7] =
    ["Perl_call_", "Perl_cx_", "Perl_pp_", "Perl_runops_", "Perl_try_amagic_", "S_sortcv", "S_try_"];

const NAMES: [&str; 10] = [
    "Perl_amagic_call",
    "Perl_eval_sv",
    "Perl_leave_adjust_stacks",
    "Perl_magic_methcall",
    "S_docatch",
    "S_magic_methcall1",
    "S_magic_methpack",
    "S_require_file",
    "S_run_body",
    "perl_run",
];

pub fn is_dispatch(function: &str) -> bool {
    // The compiler's copies and parts of a function have suffixes such as `.cold`.
    let function = function.split(['.', ' ']).next().unwrap_or_default();
    NAMES.contains(&function) || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}
