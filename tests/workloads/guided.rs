//! For a profile-guided build: a hot loop in a function that is inlined.

use std::hint::black_box;

fn step(sum: u64, x: u64) -> u64 {
    sum.wrapping_mul(3) / (x | 1) + x
}

#[inline(never)]
fn walk(turns: u64) -> u64 {
    (0..turns).fold(1, step)
}

fn main() {
    black_box(walk(black_box(100_000_000)));
}
