// Preloaded, it makes `pread` from libjvm's file as slow as from a cold network disk: 3 MB a second.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread64(int file, void *bytes, size_t size, off64_t offset) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/libjvm.so")) {
        dprintf(STDOUT_FILENO, "SLOW READ\n");
        usleep(size / 3);
    }
    return syscall(SYS_pread64, file, bytes, size, offset);
}
