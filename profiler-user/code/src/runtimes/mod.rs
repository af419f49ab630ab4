//! Language runtimes whose frames are read at the tick. Each has a folder here and a BPF program.

pub mod python;
mod weave;

pub use profiler_common::runtime::Runtime;
use profiler_profiles::CodeKind;
pub use weave::{InterpretedStack, Woven};

use crate::binary::Binary;

/// What a runtime's BPF program must know about one binary.
#[derive(Clone, Copy, Debug)]
pub enum Interpreter {
    Python(python::Interpreter),
}

impl Interpreter {
    /// An error says why a runtime's frames cannot be read from this build of it.
    pub fn find(binary: &Binary) -> Result<Option<Self>, String> {
        Ok(python::recognize(binary)?.map(Self::Python))
    }

    pub fn runtime(&self) -> Runtime {
        match self {
            Self::Python(_) => Runtime::Python,
        }
    }
}

/// The path and the kind of the mapping that a runtime's frames are in.
pub fn mapping(runtime: Runtime) -> (&'static str, CodeKind) {
    match runtime {
        Runtime::Python => ("[python]", CodeKind::Runtime),
    }
}

/// Whether a function in a runtime's binary only gets from one interpreted function to the next.
pub fn is_dispatch(runtime: Runtime, function: &str) -> bool {
    match runtime {
        Runtime::Python => python::is_dispatch(function),
    }
}
