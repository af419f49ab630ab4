//! Tests that need other programs: readers of our files, servers and language runtimes.

mod debuginfod;
mod dotnet;
mod guide;
mod guided;
mod java;
mod memory;
mod node;
mod perf_sampler;
mod perl;
mod php;
mod pprof;
mod python;
mod ruby;
mod runtimes;
