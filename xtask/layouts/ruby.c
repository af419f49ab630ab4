// Prints one release's row of the table of Ruby's layouts. BINDINGS is what `ruby.rs` has printed for it.
//
// Those bindings lack the classes of 3.1 and 3.2. But these two install their internal headers, as HEADER.
#ifdef HEADER
#include HEADER
#else
#include <stdio.h>
#endif

#define FIELD(name, value) printf(#name ": %d,", (int)(value))

int main(void) {
    printf("%s", BINDINGS);
#if VERSION == 301
    FIELD(class_variables, __builtin_offsetof(struct RClass, ptr));
    FIELD(extension_table, __builtin_offsetof(rb_classext_t, iv_tbl));
#elif VERSION == 302
    FIELD(class_variables, sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, iv_ptr));
    FIELD(extension_table, 0);
#else
    FIELD(class_variables, 0);
    FIELD(extension_table, 0);
#endif
    printf("} },");
    return 0;
}
