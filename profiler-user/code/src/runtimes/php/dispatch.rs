//! The engine's own functions that only get from one PHP frame to the next.

const PREFIXES: [&str; 11] = [
    "_call_user_function",
    "execute_internal",
    "php_execute_script",
    "zend_call_function",
    "zend_call_known_",
    "zend_call_method",
    "zend_execute_script",
    "zend_generator_resume",
    "zend_leave_helper",
    // These are the internal functions and methods, whose PHP frames have their names.
    "zif_",
    "zim_",
];

pub fn is_dispatch(function: &str) -> bool {
    // The compiler's copies and parts of a function have suffixes such as `.cold`.
    let function = function.split(['.', ' ']).next().unwrap_or_default();
    let is_handler = function.starts_with("ZEND_") && function.ends_with("_HANDLER");
    is_handler
        || matches!(function, "execute_ex" | "zend_execute")
        || PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

/// What opcache calls its code in a perf map. PHP's frames name the same functions.
pub fn is_trampoline(name: &str) -> bool {
    name.starts_with("JIT$") || name.starts_with("TRACE-")
}
