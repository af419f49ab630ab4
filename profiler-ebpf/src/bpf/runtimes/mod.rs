//! One BPF program for each language runtime. None is attached: the program that takes a sample passes it on.

mod dotnet;
mod jvm;
mod perl;
mod php;
mod python;
mod ruby;
mod v8;
