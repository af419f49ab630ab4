// hold_thread TID SCRIPT: stops one thread of another process for as long as a shell script runs.
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    int thread = atoi(argv[1]);
    if (ptrace(PTRACE_SEIZE, thread, 0, 0) || ptrace(PTRACE_INTERRUPT, thread, 0, 0)) return 1;
    if (waitpid(thread, NULL, __WALL) != thread) return 1;
    int status = system(argv[2]);
    return ptrace(PTRACE_DETACH, thread, 0, 0) || status;
}
