//! The heap of a process that is read from outside.

use profiler_common::runtime::Memory;

/// A process's heap, as it is now.
pub(super) type Heap<'a> = profiler_common::runtime::v8::Heap<'a, dyn Memory + 'a>;
