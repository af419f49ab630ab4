// What every probe uses to print the fields of a Rust structure.
#include <stddef.h>
#include <stdio.h>

#define VALUE(name, value) printf(#name ": %lld,", (long long)(value))
#define AT(name, type, member) VALUE(name, offsetof(type, member))
