// jobs FOLDER COUNT: runs that many short jobs, each in a cgroup of its own below FOLDER, as a CI host does.
#include "burn.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    char path[4096];
    for (int job = 0; job < atoi(argv[2]); job++) {
        snprintf(path, sizeof path, "%s/docker-%032x%032x.scope", argv[1], getpid(), job);
        if (mkdir(path, 0755)) return 1;
        int cgroup = open(path, O_RDONLY | O_DIRECTORY);
        // Moving a process afterwards would wait for an RCU grace period.
        struct clone_args start = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup};
        long child = syscall(SYS_clone3, &start, sizeof start);
        if (!child) {
            for (double end = cpu_time() + 0.0003; cpu_time() < end;) spin(10000);
            _exit(0);
        }
        if (child < 0 || wait(NULL) < 0 || close(cgroup) || rmdir(path)) return 1;
    }
    return 0;
}
