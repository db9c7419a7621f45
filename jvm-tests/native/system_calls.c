// The native half of SystemCalls.java.

#include <errno.h>
#include <fcntl.h>
#include <jni.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int interruptions;

JNIEXPORT void JNICALL Java_SystemCalls_touchPages(JNIEnv *env, jclass type, jint count) {
    size_t page = getpagesize(), size = count * page;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) abort();
    madvise(pages, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += page) ((volatile char *)pages)[offset] = 1;
    munmap(pages, size);
}

JNIEXPORT void JNICALL Java_SystemCalls_nap(JNIEnv *env, jclass type, jint count) {
    while (count-- > 0) usleep(1000);
}

JNIEXPORT void JNICALL Java_SystemCalls_askForParent(JNIEnv *env, jclass type, jint count) {
    while (count-- > 0) getppid();
}

JNIEXPORT void JNICALL Java_SystemCalls_readZeros(JNIEnv *env, jclass type, jint megabytes) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    while (megabytes-- > 0) {
        if (read(zeros, buffer, sizeof buffer) < 0) abort();
    }
    close(zeros);
}

JNIEXPORT void JNICALL Java_SystemCalls_pollForGood(JNIEnv *env, jclass type) {
    int ends[2];
    if (pipe(ends) != 0) abort();
    struct pollfd silent = {.fd = ends[0], .events = POLLIN};
    // The first use of each can sleep in a page fault, and a thread that has slept elsewhere is sampled again.
    interruptions = errno = 0;
    while (poll(&silent, 1, -1) < 0 && errno == EINTR) interruptions++;
    abort();
}

JNIEXPORT jint JNICALL Java_SystemCalls_interruptions(JNIEnv *env, jclass type) {
    return interruptions;
}
