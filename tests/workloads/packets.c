// Broadcasts datagrams over loopback for this many seconds. So many sockets get each one that delivering it takes
// far longer than sending it.
#include "burn.h"
#include <arpa/inet.h>
#include <sys/resource.h>

#define SINKS 5000

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("127.255.255.255")};
    socklen_t length = sizeof address;
    int yes = 1, source = socket(AF_INET, SOCK_DGRAM, 0), sinks[SINKS];
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){2 * SINKS, 2 * SINKS});
    for (int i = 0; i < SINKS; i++) {
        sinks[i] = socket(AF_INET, SOCK_DGRAM, 0);
        setsockopt(sinks[i], SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
        // Those that nobody reads soon drop what they get.
        setsockopt(sinks[i], SOL_SOCKET, SO_RCVBUF, &yes, sizeof yes);
        if (bind(sinks[i], (void *)&address, length) || getsockname(sinks[i], (void *)&address, &length)) return 1;
    }
    setsockopt(source, SOL_SOCKET, SO_BROADCAST, &yes, sizeof yes);
    if (count != 2 || connect(source, (void *)&address, length)) return 1;
    char byte = 0;
    // It waits for each to arrive, and then lets the receiving CPU fall idle.
    for (double end = seconds(CLOCK_MONOTONIC) + atof(arguments[1]); seconds(CLOCK_MONOTONIC) < end; usleep(2000))
        if (send(source, &byte, 1, 0) != 1 || recv(sinks[1], &byte, 1, 0) != 1) return 1;
    return 0;
}
