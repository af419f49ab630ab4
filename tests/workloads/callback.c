// The native functions of Shop.cs.
#include <fcntl.h>
#include <unistd.h>

void call_back(void (*function)(void)) {
    for (volatile int round = 0; round < 10; round++) function();
}

void read_zeros(void) {
    static char zeros[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 10 && read(file, zeros, sizeof zeros) > 0; round++) {}
    close(file);
}
