// Runs generated x86-64 code that sets up no frame pointer, so that rbp is still that of a caller.
#include "burn.h"
#include <string.h>
#include <sys/mman.h>

typedef void Generated(long turns, void (*callback)(void));

// 1: dec %rdi; jnz 1b; ret
static const char LEAF[] = "\x48\xff\xcf\x75\xfb\xc3";
// sub $8,%rsp; call *%rsi; add $8,%rsp; ret
static const char TRAMPOLINE[] = "\x48\x83\xec\x08\xff\xd6\x48\x83\xc4\x08\xc3";
// push %rbp; push %rbx; sub $104,%rsp; mov %rdi,%rbp; 1: dec %rbp; jnz 1b; add $104,%rsp; pop %rbx; pop %rbp; ret
static const char BORROWER[] = "\x55\x53\x48\x83\xec\x68\x48\x89\xfd\x48\xff\xcd\x75\xfb\x48\x83\xc4\x68\x5b\x5d\xc3";
// 1: dec %rdi; jnz 1b; lea 2f(%rip),%rax; jmp *%rax; 2: ret
static const char OPAQUE[] = "\x48\xff\xcf\x75\xfb\x48\x8d\x05\x02\x00\x00\x00\xff\xe0\xc3";

static FRAME void called_back(void) { spin(200000); }

// It leaves old return addresses where the generated code will have its frame.
static FRAME void descend(int depth) {
    if (depth) descend(depth - 1);
    KEEP;
}

INLINE void run(const char *bytes, size_t size) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, bytes, size);
    for (double end = cpu_time() + 0.4; cpu_time() < end;) {
        descend(8);
        ((Generated *)code)(200000, called_back);
    }
}

static FRAME void run_leaf(void) { run(LEAF, sizeof LEAF); }
static FRAME void run_trampoline(void) { run(TRAMPOLINE, sizeof TRAMPOLINE); }
static FRAME void run_borrower(void) { run(BORROWER, sizeof BORROWER); }
static FRAME void run_opaque(void) { run(OPAQUE, sizeof OPAQUE); }

int main(void) {
    run_leaf();
    run_trampoline();
    run_borrower();
    run_opaque();
    return 0;
}
