// For a profile-guided build: a branch that mostly goes one way, on one line of a function that is inlined.
#include "burn.h"

static volatile unsigned long rare, usual;

static void step(unsigned long x) {
    if (x % 512 == 0) rare += x / 7; else usual = usual * 3 / (x | 1) + x;
}

FRAME void walk(void) {
    for (unsigned long x = 0; x < 100000; x++)
        step(x);
}

int main(void) {
    while (cpu_time() < 0.5) walk();
    return 0;
}
