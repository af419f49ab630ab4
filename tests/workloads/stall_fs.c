// stall_fs FOLDER MOUNT [OPCODE]: shows FOLDER at MOUNT through FUSE. Each line on stdin makes it stop or start
// answering, either at all or that one kind of request. It reads the requests that it holds, so that their callers
// cannot even be killed, and then creates the file `held`. It ends by itself, which frees them.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LIFETIME_SECONDS = 30, MAX_NODES = 256, MAX_HELD = 1024, MAX_WRITE = 4096, MAX_READ = 1 << 20 };

static int device;
// By node id.
static char *paths[MAX_NODES];

static void reply(const struct fuse_in_header *in, int error, const void *body, size_t size) {
    struct fuse_out_header out = {sizeof out + (error ? 0 : size), -error, in->unique};
    struct iovec parts[] = {{&out, sizeof out}, {(void *)body, error ? 0 : size}};
    if (writev(device, parts, 2) < 0 && errno != ENOENT) exit(1);
}

static int describe(int node, struct fuse_attr *attr) {
    struct stat s;
    if (stat(paths[node], &s)) return errno;
    *attr = (struct fuse_attr){.ino = node, .size = s.st_size, .mode = s.st_mode, .nlink = 1,
                               .mtime = s.st_mtim.tv_sec, .mtimensec = s.st_mtim.tv_nsec,
                               .ctime = s.st_ctim.tv_sec, .ctimensec = s.st_ctim.tv_nsec};
    return 0;
}

static int node_of(int parent, const char *name) {
    char *path;
    int node = FUSE_ROOT_ID;
    if (asprintf(&path, "%s/%s", paths[parent], name) < 0) exit(1);
    while (paths[node] && strcmp(paths[node], path))
        if (++node == MAX_NODES) exit(1);
    free(paths[node]);
    paths[node] = path;
    return node;
}

// No answer may be cached, except a file's content.
static void answer(const struct fuse_in_header *in) {
    static char content[MAX_READ];
    const void *body = in + 1;
    const struct fuse_read_in *range = body;
    struct { struct fuse_entry_out entry; struct fuse_open_out open; } out = {.open.open_flags = FOPEN_KEEP_CACHE};
    struct fuse_attr_out status = {0};
    switch (in->opcode) {
    case FUSE_INIT: {
        struct fuse_init_out init = {.major = 7, .minor = 31, .max_readahead = 1 << 17, .max_write = MAX_WRITE};
        return reply(in, 0, &init, sizeof init);
    }
    case FUSE_LOOKUP:
        out.entry.nodeid = node_of(in->nodeid, body);
        return reply(in, describe(out.entry.nodeid, &out.entry.attr), &out.entry, sizeof out.entry);
    case FUSE_CREATE:
        out.entry.nodeid = node_of(in->nodeid, (const char *)body + sizeof(struct fuse_create_in));
        out.open.fh = open(paths[out.entry.nodeid], O_RDWR | O_CREAT, 0644);
        return reply(in, describe(out.entry.nodeid, &out.entry.attr), &out, sizeof out);
    case FUSE_GETATTR:
        return reply(in, describe(in->nodeid, &status.attr), &status, sizeof status);
    case FUSE_OPEN:
        out.open.fh = open(paths[in->nodeid], O_RDWR);
        return reply(in, 0, &out.open, sizeof out.open);
    case FUSE_READ: {
        ssize_t size = pread(range->fh, content, range->size, range->offset);
        return reply(in, size < 0 ? errno : 0, content, size);
    }
    case FUSE_WRITE: {
        struct fuse_write_out written = {pwrite(range->fh, range + 1, range->size, range->offset)};
        return reply(in, 0, &written, sizeof written);
    }
    case FUSE_STATFS:
        return reply(in, 0, &(struct fuse_statfs_out){.st.namelen = 255}, sizeof(struct fuse_statfs_out));
    case FUSE_RELEASE:
        close(range->fh);
        return reply(in, 0, NULL, 0);
    case FUSE_FLUSH:
        return reply(in, 0, NULL, 0);
    default:
        return reply(in, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv) {
    static _Alignas(8) char request[FUSE_MIN_READ_BUFFER + MAX_WRITE];
    struct fuse_in_header *in = (void *)request, *held[MAX_HELD];
    char options[99], line;
    int is_stalled = 0, held_count = 0, opcode = argc > 3 ? atoi(argv[3]) : 0;
    alarm(LIFETIME_SECONDS);
    paths[FUSE_ROOT_ID] = strdup(argv[1]);
    device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (mount("stall_fs", argv[2], "fuse", 0, options) || write(1, "\n", 1) != 1) return perror("mount"), 1;
    for (;;) {
        struct pollfd inputs[] = {{0, POLLIN}, {device, POLLIN}};
        poll(inputs, 2, -1);
        if (inputs[0].revents) {
            if (read(0, &line, 1) != 1) return 0;
            is_stalled = !is_stalled;
            for (int i = 0; i < held_count; i++) answer(held[i]), free(held[i]);
            held_count = 0;
            continue;
        }
        ssize_t size = read(device, request, sizeof request);
        if (size < 0 && errno == ENODEV) return 0;
        if (size < 0 || in->opcode == FUSE_FORGET || in->opcode == FUSE_BATCH_FORGET || in->opcode == FUSE_INTERRUPT)
            continue;
        if (is_stalled && (!opcode || in->opcode == opcode)) {
            if (held_count == MAX_HELD) return 1;
            held[held_count++] = memcpy(malloc(size), request, size);
            close(creat("held", 0644));
        } else {
            answer(in);
        }
    }
}
