// A thread-local variable between two others, as a library or as part of the program.
#ifndef VISIBILITY
#define VISIBILITY "default"
#endif

__thread char before[40] = {1};
__attribute__((visibility(VISIBILITY))) __thread long chosen;
__attribute__((visibility(VISIBILITY), aligned(64))) __thread long after;

// With two hidden variables, the compiler uses the local-dynamic model.
long get(void) {
    long first = *(volatile long *)&chosen;
    return first + *(volatile long *)&after;
}

// It reads the variable only through a call, and after a stack protector's canary.
static __attribute__((noinline)) long fetch(void) { return chosen; }
long get_by_call(void) { return fetch() + 1; }

long *place(void) { return &chosen; }
