// The native half of NativeWaits.java. A call whose name begins with "raw-" goes through syscall(2), so that on
// every C library its instruction is one that many calls share.

#define _GNU_SOURCE
#include <jni.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define HOUR 3600
#define IS(name) (strcmp(call, name) == 0)

static struct timespec in_an_hour(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += HOUR;
    return time;
}

JNIEXPORT void JNICALL Java_NativeWaits_waitIn(JNIEnv *env, jclass type, jstring name) {
    const char *call = (*env)->GetStringUTFChars(env, name, NULL);
    int ends[2], epoll = epoll_create1(0), word = 0;
    struct timeval timeout = {.tv_sec = HOUR};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) abort();
    if (setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0) abort();
    struct pollfd silent = {.fd = ends[0], .events = POLLIN};
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event) != 0) abort();
    sem_t never;
    sem_init(&never, 0, 0);

    for (;;) {
        struct timespec hour = {.tv_sec = HOUR}, left;
        struct timespec deadline = in_an_hour(CLOCK_MONOTONIC), date = in_an_hour(CLOCK_REALTIME);
        if (IS("nanosleep")) nanosleep(&hour, NULL);
        else if (IS("sleep")) sleep(HOUR);
        else if (IS("clock_nanosleep")) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
        else if (IS("empty-poll")) poll(NULL, 0, HOUR * 1000);
        else if (IS("empty-select")) select(0, NULL, NULL, NULL, &timeout);
        else if (IS("raw-nanosleep")) syscall(SYS_nanosleep, &hour, &left, 0L, 0L);
        else if (IS("raw-clock_nanosleep")) syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0L, &hour, NULL);
        else if (IS("sem_wait")) sem_wait(&never);
        else if (IS("sem_timedwait")) sem_timedwait(&never, &date);
        else if (IS("raw-futex")) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &hour);
        else if (IS("poll")) poll(&silent, 1, -1);
        else if (IS("ppoll")) ppoll(&silent, 1, &hour, NULL);
        else if (IS("epoll_wait")) epoll_wait(epoll, &event, 1, -1);
        else if (IS("recv")) recv(ends[0], &word, sizeof word, 0);
        else if (IS("raw-ppoll")) syscall(SYS_ppoll, &silent, 1L, &hour, NULL, 8L);
        else abort();
    }
}
