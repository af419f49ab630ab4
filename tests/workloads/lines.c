// The tests find the lines below by their comments.
#include "burn.h"

static FRAME void callee(void) { burn(0.2); }

static FRAME void work(void) {
    unsigned long x = 1;
    for (double end = cpu_time() + 0.3; cpu_time() < end;)
        for (int i = 0; i < 200000; i++) { x = x * 3 + 1; __asm__ volatile("" : "+r"(x)); } // spins
    callee(); // calls
    KEEP; // rests
}

int main(void) { work(); KEEP; }
