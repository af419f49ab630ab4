// turns DEPTH SECONDS: two callers take quick turns above the same deep recursion, each with a leaf of its own.
#include "burn.h"

static void (*leaf)(void);

static FRAME void left_leaf(void) { spin(300000); }
static FRAME void right_leaf(void) { spin(300000); }

static FRAME void descend(int depth) {
    char pad[200];
    __asm__ volatile("" ::"r"(pad) : "memory");
    depth ? descend(depth - 1) : leaf();
    KEEP;
}

static FRAME void left(int depth) { leaf = left_leaf; descend(depth); KEEP; }
static FRAME void right(int depth) { leaf = right_leaf; descend(depth); KEEP; }

int main(int argc, char **argv) {
    for (double end = cpu_time() + atof(argv[2]); cpu_time() < end;) {
        left(atoi(argv[1]));
        right(atoi(argv[1]));
    }
    return 0;
}
