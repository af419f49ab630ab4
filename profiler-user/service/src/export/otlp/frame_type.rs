//! The attribute `profile.frame.type`, which names a frame's compiler or interpreter.

use profiler_profiles::{CodeKind, Function, Location, Profile, Runtime};

/// `None` for a marker, and for code that a perf map names, since that does not tell its runtime.
pub fn frame_type(profile: &Profile, location: &Location) -> Option<&'static str> {
    let mapping = profile.mapping_of(location)?;
    match mapping.kind {
        CodeKind::Kernel => Some("kernel"),
        CodeKind::Jit => None,
        CodeKind::Runtime => Runtime::of_path(&mapping.path).map(|runtime| runtime.frame_type),
        CodeKind::Native => {
            // The last line is that of the function into which the others were inlined.
            let function = location.lines.last().map(|line| &profile.functions[line.function as usize]);
            Some(function.and_then(language).unwrap_or("native"))
        }
    }
}

/// The conventions allow `native` only where nothing more precise is known.
fn language(function: &Function) -> Option<&'static str> {
    if function.file.ends_with(".go") {
        Some("go")
    } else if function.file.ends_with(".rs") {
        Some("rust")
    } else {
        None
    }
}
