// Sends datagrams to itself over loopback for this many seconds of CPU time. Nobody reads them.
#include "burn.h"
#include <arpa/inet.h>

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int sink = socket(AF_INET, SOCK_DGRAM, 0), source = socket(AF_INET, SOCK_DGRAM, 0);
    if (count != 2 || bind(sink, (void *)&address, length) || getsockname(sink, (void *)&address, &length)) return 1;
    if (connect(source, (void *)&address, length)) return 1;
    for (double end = cpu_time() + atof(arguments[1]); cpu_time() < end;)
        for (int i = 0; i < 100; i++) send(source, "", 1, 0);
    return 0;
}
