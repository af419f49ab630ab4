//! Joins bytemuck's `Pod`, which the shared types derive, to aya's.

/// Lets a type from `profiler-common` be a map's key or value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct AyaPod<T>(pub T);

// SAFETY: bytemuck's `Pod` promises that there is no padding, and that any bytes are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for AyaPod<T> {}
