//! V8's own functions that only make calls.

/// After `Builtins_`.
const BUILTIN_PREFIXES: [&str; 15] = [
    "AdaptorWithBuiltinExitFrame",
    "Baseline",
    "CEntry",
    "Call",
    "Construct",
    "DirectCEntry",
    "FunctionPrototypeApply",
    "FunctionPrototypeCall",
    "Interpreter",
    "JSBuiltinsConstructStub",
    "JSConstruct",
    "JSEntry",
    "JSRunMicrotasksEntry",
    "ReflectApply",
    "ResumeGeneratorTrampoline",
];

const PREFIXES: [&str; 2] = ["v8::internal::(anonymous namespace)::Invoke", "v8::internal::Execution::"];

pub fn is_dispatch(name: &str) -> bool {
    match name.strip_prefix("Builtins_") {
        // The interpreter has a handler for each kind of bytecode.
        Some(builtin) => {
            builtin.ends_with("Handler") || BUILTIN_PREFIXES.iter().any(|prefix| builtin.starts_with(prefix))
        }
        None => PREFIXES.iter().any(|prefix| name.starts_with(prefix)),
    }
}
