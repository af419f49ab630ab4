// A Ruby extension for facets.rb. It declares what it uses, so that one build serves every version.
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

typedef uintptr_t VALUE;
VALUE rb_define_module(const char *name);
void rb_define_singleton_method(VALUE object, const char *name, VALUE (*function)(VALUE), int arguments);
VALUE rb_yield(VALUE value);

static __attribute__((noipa)) VALUE native_call(VALUE self) {
    volatile VALUE result = rb_yield(self);
    return result;
}

static __attribute__((noipa)) VALUE native_read(VALUE self) {
    static char buffer[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    ssize_t bytes = read(file, buffer, sizeof buffer);
    close(file);
    return bytes > 0 ? self : 0;
}

void Init_facets(void) {
    VALUE module = rb_define_module("Native");
    rb_define_singleton_method(module, "call", native_call, 0);
    rb_define_singleton_method(module, "read", native_read, 0);
}
