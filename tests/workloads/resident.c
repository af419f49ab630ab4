// Makes memory resident in the ways that the arguments name, 16 MiB at a time.
#include "burn.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const size_t MIB = 1 << 20, SIZE = 16 << 20;

INLINE char *map(size_t bytes, int flags) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

INLINE char *fill(char *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4096) ((volatile char *)memory)[at] = 1;
    return memory;
}

static char *kept;

static FRAME void keeps(void) { kept = fill(map(SIZE, MAP_PRIVATE), SIZE); }
static FRAME void unmaps(void) { munmap(fill(map(SIZE, MAP_PRIVATE), SIZE), SIZE); KEEP; }
static FRAME void drops_half(void) { madvise(fill(map(SIZE, MAP_PRIVATE), SIZE), SIZE / 2, MADV_DONTNEED); KEEP; }
static FRAME void populates(void) { map(SIZE, MAP_PRIVATE | MAP_POPULATE); KEEP; }
static FRAME void shares(void) { fill(map(SIZE, MAP_SHARED), SIZE); }
static FRAME void shrinks_heap(void) { fill(sbrk(SIZE), SIZE), sbrk(-(long)SIZE / 2); KEEP; }

static FRAME void only_reads(void) {
    volatile char *memory = map(SIZE, MAP_PRIVATE);
    for (size_t at = 0; at < SIZE; at += 4096) memory[at];
}

static FRAME void moves(void) {
    char *from = fill(map(SIZE, MAP_PRIVATE), SIZE);
    mremap(from, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map(2 * SIZE, MAP_PRIVATE));
    munmap(from, SIZE);
    KEEP;
}

// It gives back a half of each huge page.
static FRAME void takes_huge_pages(void) {
    char *memory = (char *)((size_t)map(SIZE + 2 * MIB, MAP_PRIVATE) / (2 * MIB) * (2 * MIB) + 2 * MIB);
    madvise(memory, SIZE, MADV_HUGEPAGE);
    fill(memory, SIZE);
    madvise(memory, SIZE, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < SIZE; at += 2 * MIB) madvise(memory + at, MIB, MADV_DONTNEED);
}

// The child writes to a half of what `keeps` has, and then waits for its parent's end.
static FRAME void forks(void) {
    int done[2], alive[2];
    char byte;
    if (pipe(done) || pipe(alive)) exit(1);
    if (fork() == 0) {
        fill(kept, SIZE / 2);
        close(alive[1]);
        _exit(write(done[1], "", 1) != 1 || read(alive[0], &byte, 1) != 0);
    }
    if (read(done[0], &byte, 1) != 1) exit(1);
}

static FRAME void ends(void) {
    if (fork() == 0) _exit(!fill(map(SIZE, MAP_PRIVATE), SIZE));
    wait(NULL);
}

static FRAME void sleeps(void) {
    for (int i = 0; i < 200; i++) usleep(100);
}

static FRAME void computes(void) { burn(0.3); }

// Prints its page faults so far.
static void counts(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_minflt + usage.ru_majflt);
}

// Prints the nanoseconds that a page fault takes, with its share of the unmapping.
static void times(void) {
    double start = cpu_time();
    for (int i = 0; i < 128; i++) unmaps();
    printf("%.0f\n", (cpu_time() - start) * 1e9 / (128 * SIZE / 4096));
}

// Says that the parts before it are done, and waits for a line.
static void waits(void) {
    char line;
    if (write(2, "waiting\n", 8) != 8 || read(0, &line, 1) != 1) exit(1);
}

int main(int count, char **names) {
#define PART(name) if (strcmp(names[i], #name) == 0) name();
    for (int i = 1; i < count; i++) {
        PART(keeps) PART(unmaps) PART(drops_half) PART(populates) PART(shares) PART(shrinks_heap) PART(only_reads)
        PART(moves) PART(takes_huge_pages) PART(forks) PART(ends) PART(sleeps) PART(computes) PART(counts) PART(times)
        PART(gate) PART(waits)
    }
    return 0;
}
