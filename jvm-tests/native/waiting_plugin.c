// A library that times out on a mutex, in the function -DNAME. These change how it gets to `pthread_mutex_timedlock`:
//
//   -DPOINTER   through a variable
//   -DCOMPARE   through a pointer that it has copied at its start, and compares with the function
//   -DOWN       it has a function of that name itself, which also serves as a preloaded one
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline, optimize("no-optimize-sibling-calls")))

typedef int timed_lock(pthread_mutex_t *, const struct timespec *);
int calls;

#if defined POINTER
timed_lock *lock = pthread_mutex_timedlock;
#elif defined COMPARE
static timed_lock *volatile lock;
__attribute__((constructor)) static void copy(void) { lock = pthread_mutex_timedlock; }
#else
#define lock pthread_mutex_timedlock
#endif

#ifdef OWN
int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *until) {
    int result = ((timed_lock *)dlsym(RTLD_NEXT, "pthread_mutex_timedlock"))(mutex, until);
    errno = EDOM;
    return result;
}
#endif

// Whether the call reached a function of -DOWN.
FRAME int NAME(int millis) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct timespec until;
    pthread_mutex_lock(&mutex);
    clock_gettime(CLOCK_REALTIME, &until);
    long nanos = until.tv_nsec + millis * 1000000L;
    until = (struct timespec){millis ? until.tv_sec + nanos / 1000000000 : 0, nanos % 1000000000};
    errno = 0;
    if (lock(&mutex, &until) != ETIMEDOUT) abort();
#ifdef COMPARE
    if (lock != pthread_mutex_timedlock) abort();
#endif
    return errno == EDOM;
}

int work(int millis) {
    calls++;
    return NAME(millis);
}

JNIEXPORT FRAME jint JNI_OnLoad(JavaVM *vm, void *reserved) {
    NAME(20);
    return JNI_VERSION_1_8;
}
