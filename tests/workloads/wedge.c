// wedge mmap|exec FILE: once FILE hangs, holds one of the locks that its entries in /proc take. With `mmap`, one
// of its threads goes on running.
#include "burn.h"
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static volatile int is_running, may_spin;

// It causes no page fault, which would wait for the lock.
static void *run(void *unused) {
    for (is_running = 1;; spin(200000))
        if (!may_spin) usleep(1000);
    return NULL;
}

int main(int argc, char **argv) {
    int file = open(argv[2], O_RDWR | O_CLOEXEC);
    if (!strcmp(argv[1], "exec")) {
        gate();
        // Older kernels close the file while they hold `exec_update_lock`.
        return execlp("true", "true", NULL);
    }
    pthread_t thread;
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    *page = 1;
    pthread_create(&thread, NULL, run, NULL);
    while (!is_running) usleep(1000);
    gate();
    may_spin = 1;
    // The dirty page is written back under the mmap lock.
    mmap(page, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return pause();
}
