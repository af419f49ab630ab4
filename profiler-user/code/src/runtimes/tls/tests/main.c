// Prints the thread pointer, the variable's address, the address of `get` and a key, and waits for its input to end.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

long get(void), *place(void);

static void *report(void *library) {
#ifdef OPENED
    long (*get)(void) = dlsym(library, "get"), *(*place)(void) = dlsym(library, "place");
#endif
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, place());
    printf("%lu %lu %lu %u\n", (long)__builtin_thread_pointer(), (long)place(), (long)get, key);
    fflush(stdout);
    getchar();
    return library;
}

int main(void) {
    void *library = NULL;
#ifdef OPENED
    library = dlopen("./lib.so", RTLD_NOW);
#endif
    pthread_t thread;
    pthread_create(&thread, NULL, report, library);
    return pthread_join(thread, NULL);
}
