// spread SECONDS DEPTH: nearly every sample has a deep stack of its own, through functions with long names.
#include "burn.h"

static void step(int depth);

#define NAME(n) a_function_with_a_name_as_long_as_those_that_templates_and_generics_give_number_##n
#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define DEFINE(n) static FRAME void NAME(n)(int depth) { step(depth - 1); KEEP; }
#define LIST(n) NAME(n),

EACH(DEFINE)
static void (*const functions[])(int) = {EACH(LIST)};

static FRAME void leaf(void) { spin(50000); KEEP; }

static FRAME void step(int depth) {
    depth ? functions[random() % 16](depth) : leaf();
    KEEP;
}

int main(int argc, char **argv) {
    for (double end = cpu_time() + atof(argv[1]); cpu_time() < end;) step(atoi(argv[2]) / 2);
    return 0;
}
