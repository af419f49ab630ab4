// Calls each function of handwritten.S for 0.2 s.
#include "burn.h"

typedef void Function(void);
Function cfa_in_rax, cfa_in_r12, cfa_by_index, cfa_by_two_loads, sp_in_rbx, sp_on_stack, sp_in_rcx, frameless;

static FRAME void repeat(Function function) {
    for (double end = cpu_time() + 0.2; cpu_time() < end;) function();
    KEEP;
}

int main(void) {
    Function *all[] = {cfa_in_rax, cfa_in_r12, cfa_by_index, cfa_by_two_loads, sp_in_rbx, sp_on_stack, sp_in_rcx, frameless};
    for (unsigned i = 0; i < sizeof all / sizeof *all; i++) repeat(all[i]);
    return 0;
}
