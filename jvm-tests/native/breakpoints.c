// The native methods of Breakpoints.java.

#define _GNU_SOURCE
#include <errno.h>
#include <jni.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define METHOD(name) JNIEXPORT void JNICALL Java_Breakpoints_##name(JNIEnv *env, jclass class)

static volatile long watched_total;
static volatile long sink;

APART static void counted(long size) { watched_total = size; }

// `Ledger::post(long)`, as a C++ compiler would name it.
static void post(long size) __asm__("_ZN6Ledger4postEl");
APART static void post(long size) { sink = size; }

APART static void small_caller(void) {
    for (int i = 0; i < 300; i++) counted(10);
}

APART static void large_caller(void) {
    for (int i = 0; i < 700; i++) counted(1000);
}

METHOD(count) {
    small_caller();
    large_caller();
    for (int i = 0; i < 20; i++) post(i % 2 ? -1 : 3);
}

METHOD(countBlocked) {
    sigset_t blocked, former;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGURG);
    sigaddset(&blocked, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &blocked, &former);
    for (int i = 0; i < 5; i++) counted(1);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
}

// The compiler cannot see through these.
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
static int *(*volatile find_errno)(void) = __errno_location;
static void *(*volatile allocate)(size_t) = malloc;

METHOD(callLibc) {
    for (int i = 0; i < 50; i++) {
        struct timespec now, same;
        clock_gettime(CLOCK_MONOTONIC, &now);
        copy(&same, &now, sizeof now);
        sink = *find_errno();
        ioctl(-1, 0);
        free(allocate(24));
    }
}

APART static void hot(long number) { sink = number; }

METHOD(runHot) {
    for (long i = 0; i < 300000000; i++) hot(i);
}

METHOD(touchPages) {
    size_t page = sysconf(_SC_PAGESIZE), bytes = 500 * page;
    volatile char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += page) pages[at] = 1;
    munmap((void *)pages, bytes);
}

JNIEXPORT jint JNICALL Java_Breakpoints_settle(JNIEnv *env, jclass class, jboolean is_last) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    int chosen = -1;
    for (int processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, &set) && (is_last || chosen < 0)) chosen = processor;
    }
    CPU_ZERO(&set);
    CPU_SET(chosen, &set);
    struct sched_param none = {0};
    if (sched_setaffinity(0, sizeof set, &set) || (is_last && sched_setscheduler(0, SCHED_BATCH, &none))) abort();
    return chosen;
}

static long cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

JNIEXPORT void JNICALL Java_Breakpoints_spin(JNIEnv *env, jclass class, jint milliseconds) {
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;) {
        for (int i = 0; i < 100000; i++) sink = i;
    }
}

METHOD(contend) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    sink = (long)allocate(1 << 20);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + 200000000) / 1000000000;
    until.tv_nsec = (until.tv_nsec + 200000000) % 1000000000;
    // The second attempt waits for the first, until its time is up.
    pthread_mutex_lock(&mutex);
    pthread_mutex_timedlock(&mutex, &until);
    pthread_mutex_unlock(&mutex);
}
