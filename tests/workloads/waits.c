// Threads that wait in known ways, until the program gets a line.
#include "burn.h"
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t no_work = PTHREAD_COND_INITIALIZER;
static int there[2], back[2];

static FRAME void leaf(double cpu_seconds) { burn(cpu_seconds); }
static FRAME void nap(int microseconds) { usleep(microseconds); KEEP; }

static FRAME void *idler(void *unused) {
    pthread_mutex_lock(&pool_lock);
    for (;;) pthread_cond_wait(&no_work, &pool_lock);
    return unused;
}

// It spends as long in very many waits as in one.
static FRAME void many(void) {
    for (double end = seconds(CLOCK_MONOTONIC) + 0.3; seconds(CLOCK_MONOTONIC) < end;) usleep(20);
    KEEP;
}
static FRAME void *mixer(void *unused) {
    for (;;) {
        many();
        nap(300000);
    }
    return unused;
}

static FRAME void *holder(void *unused) {
    for (;; nap(20000)) {
        pthread_mutex_lock(&lock);
        leaf(0.03);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}
static FRAME void *contender(void *unused) {
    for (;; nap(3000)) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

// A parent waits uninterruptibly for the child of a vfork.
static FRAME void *spawner(void *unused) {
    for (;;) {
        pid_t child = vfork();
        if (child == 0) {
            usleep(200000);
            _exit(0);
        }
        waitpid(child, NULL, 0);
    }
    return unused;
}

static void share_one_cpu(void) {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    int first = 0;
    while (!CPU_ISSET(first, &cpus)) first++;
    CPU_ZERO(&cpus);
    CPU_SET(first, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}
static FRAME void *hog(void *unused) {
    share_one_cpu();
    leaf(1e6);
    return unused;
}

// Two threads take turns, in waits whose length the kernel's schedstat gets right. It reads its clock a little away from
// the tracepoints, so a wait must last far longer than a switch. When a woken thread preempts its waker, it also leaves
// the clock as it was at the wake-up, so these are batch threads, which do not preempt.
static void work(void) {
    for (double end = seconds(CLOCK_MONOTONIC) + 1e-4; seconds(CLOCK_MONOTONIC) < end;) {}
}
static void take_turns(int from, int to) {
    share_one_cpu();
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) != 0) exit(1);
    for (char byte; read(from, &byte, 1) == 1; work()) {
        work();
        if (write(to, &byte, 1) != 1) exit(1);
    }
}
static FRAME void *ping(void *unused) {
    if (write(there[1], "", 1) != 1) exit(1);
    take_turns(back[0], there[1]);
    return unused;
}
static FRAME void *pong(void *unused) {
    take_turns(there[0], back[1]);
    return unused;
}

static const struct { const char *name; void *(*run)(void *); } THREADS[] = {
    {"idler", idler}, {"mixer", mixer}, {"holder", holder}, {"contender", contender}, {"spawner", spawner},
    {"hog", hog}, {"rival", hog}, {"ping", ping}, {"pong", pong},
};

// The arguments are the threads to start.
int main(int count, char **names) {
    if (pipe(there) || pipe(back)) return 1;
    for (int name = 1; name < count; name++)
        for (size_t i = 0; i < sizeof THREADS / sizeof *THREADS; i++) {
            pthread_t thread;
            if (strcmp(names[name], THREADS[i].name) != 0) continue;
            if (pthread_create(&thread, NULL, THREADS[i].run, NULL) != 0) return 1;
            pthread_setname_np(thread, THREADS[i].name);
        }
    gate();
    return 0;
}
