// frames SECONDS: each kind of frame that needs care is on the stack for that long.
#include "burn.h"
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#define USE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")
#define REPEAT for (double end = cpu_time() + each; cpu_time() < end;)

static double each;

static FRAME int in_callback(const void *a, const void *b) { burn(each); return 0; }
static FRAME void sort(void) { int pair[2] = {2, 1}; qsort(pair, 2, sizeof *pair, in_callback); KEEP; }

static FRAME void in_handler(int unused) { burn(each); }
static FRAME void interrupt(void) { signal(SIGUSR1, in_handler); raise(SIGUSR1); KEEP; }

static FRAME void on_other_stack(int unused) { burn(each); }
static FRAME void interrupt_elsewhere(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_other_stack, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
    KEEP;
}

static FRAME void read_clock(void) { REPEAT for (int i = 0; i < 1000; i++) seconds(CLOCK_MONOTONIC); }

static FRAME void read_zeros(void) {
    static char block[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);
    REPEAT if (read(zero, block, sizeof block) < 0) exit(1);
}

static FRAME void call_libc(void) {
    static char text[64] = "7";
    REPEAT for (int i = 0; i < 1000; i++) {
        USE(strlen(text));
        USE(text);
        char *copy = malloc(64);
        snprintf(copy, 64, "%d", i);
        free(copy);
    }
}

static FRAME void under_sized(void) { burn(each); }
static FRAME void variable_sized(int size) { USE(alloca(size)); under_sized(); KEEP; }

static FRAME void under_realigned(void) { burn(each); }
static FRAME void realigned(int size, int b, int c, int d, int e, int f, int on_stack) {
    _Alignas(128) char aligned[128];
    USE(aligned);
    USE(alloca(size + on_stack));
    under_realigned();
    KEEP;
}

static FRAME void under_huge(void) { burn(each); }
static FRAME void huge(void) { char pad[3 << 20]; USE(pad); under_huge(); KEEP; }

static FRAME void *in_thread(void *unused) { burn(each); return NULL; }
static FRAME void threaded(void) { pthread_t it; pthread_create(&it, NULL, in_thread, NULL); pthread_join(it, NULL); }

static FRAME void in_child(void) { burn(each); _exit(0); }
static FRAME void forks(void) { if (!fork()) in_child(); wait(NULL); KEEP; }

static FRAME void in_vfork_child(void) { burn(each); _exit(0); }
static FRAME void vforks(void) { if (!vfork()) in_vfork_child(); wait(NULL); KEEP; }

__attribute__((section(".far"))) static FRAME void far_away(void) { burn(each); }

static FRAME _Noreturn void never_returns(void) { burn(each); exit(0); }
static FRAME void ends_in_call(void) { never_returns(); }

int main(int argc, char **argv) {
    each = atof(argv[1]);
    sort();
    interrupt();
    read_clock();
    read_zeros();
    call_libc();
    variable_sized(argc * 100);
    realigned(argc * 100, 0, 0, 0, 0, 0, 0);
    huge();
    threaded();
    forks();
    vforks();
    far_away();
    // Only the kernel can cross from one stack to another, so it must have had time to get its tables.
    interrupt_elsewhere();
    ends_in_call();
}
