// wander SECONDS: nearly every tick is at an address that no earlier one was at. With -g, each of them has a
// row of its own in the line table.
#include "burn.h"

INLINE void inlined(void) { __asm__ volatile(".rept 1000000\n.loc 1 1\nnop\n.loc 1 2\nnop\n.endr"); }
static FRAME void leaf(void) { inlined(); }

int main(int argc, char **argv) {
    for (double end = cpu_time() + atof(argv[1]); cpu_time() < end;) leaf();
    return 0;
}
