// Two threads with one name. The first works three times as long as the second.
#include "burn.h"
#include <pthread.h>

static FRAME void *work(void *tenths) {
    printf("%ld %d\n", (long)tenths, gettid());
    burn((long)tenths / 10.0);
    return NULL;
}

int main(void) {
    pthread_t first, second;
    if (pthread_create(&first, NULL, work, (void *)3) || pthread_create(&second, NULL, work, (void *)1)) return 1;
    return pthread_join(first, NULL) || pthread_join(second, NULL);
}
