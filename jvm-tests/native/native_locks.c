// The commands of NativeLocks.java: waits of known length, every kind of lock, and awkward threads.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <jni.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, optimize("no-optimize-sibling-calls")))

static char answer[1024];

static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(answer + strlen(answer), sizeof answer - strlen(answer), format, arguments);
    va_end(arguments);
}

#include "plugin_host.h"

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct timespec after(clockid_t clock, long millis) {
    long time = now(clock) + millis * 1000000;
    return (struct timespec){time / 1000000000, time % 1000000000};
}

static void await_sleep(int tid) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
    for (;; sched_yield()) {
        int file = open(path, O_RDONLY);
        text[read(file, text, sizeof text - 1)] = 0;
        close(file);
        if (strrchr(text, ')')[2] == 'S') return;
    }
}

static pthread_t start(void *(*work)(void *), void *argument, size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack) pthread_attr_setstacksize(&attributes, stack);
    if (pthread_create(&thread, &attributes, work, argument)) abort();
    return thread;
}

static pthread_mutex_t *new_mutex(int type, int robust, int protocol) {
    pthread_mutex_t *mutex = malloc(sizeof *mutex);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    if (pthread_mutex_init(mutex, &attributes)) abort();
    return mutex;
}

// One thread holds a lock for a time, which begins once the other is asleep on it.
struct contest {
    const char *function;
    int rounds, micros, waiter;
    pthread_mutex_t *mutex;
    pthread_rwlock_t rwlock;
    sem_t is_held, is_free;
    _Atomic int is_asking;
    long held;
};

static void unlock(struct contest *it) {
    it->mutex ? pthread_mutex_unlock(it->mutex) : pthread_rwlock_unlock(&it->rwlock);
}

static void *hold(void *argument) {
    struct contest *it = argument;
    for (int round = 0; round < it->rounds; round++) {
        it->mutex ? pthread_mutex_trylock(it->mutex) : pthread_rwlock_trywrlock(&it->rwlock);
        sem_post(&it->is_held);
        while (!it->is_asking) sched_yield();
        await_sleep(it->waiter);
        long began = now(CLOCK_MONOTONIC);
        usleep(it->micros);
        it->held += now(CLOCK_MONOTONIC) - began;
        it->is_asking = 0;
        unlock(it);
        while (sem_wait(&it->is_free)) {}
    }
    return NULL;
}

static FRAME int take_lock(struct contest *it) {
    struct timespec real = after(CLOCK_REALTIME, 60000), steady = after(CLOCK_MONOTONIC, 60000);
#define CALL(name, ...) if (!strcmp(it->function, #name)) return name(__VA_ARGS__)
    CALL(pthread_mutex_timedlock, it->mutex, &real);
    CALL(pthread_mutex_clocklock, it->mutex, CLOCK_MONOTONIC, &steady);
    CALL(pthread_rwlock_rdlock, &it->rwlock);
    CALL(pthread_rwlock_timedrdlock, &it->rwlock, &real);
    CALL(pthread_rwlock_clockrdlock, &it->rwlock, CLOCK_MONOTONIC, &steady);
    CALL(pthread_rwlock_wrlock, &it->rwlock);
    CALL(pthread_rwlock_timedwrlock, &it->rwlock, &real);
    CALL(pthread_rwlock_clockwrlock, &it->rwlock, CLOCK_MONOTONIC, &steady);
    return pthread_mutex_lock(it->mutex);
}

// Says the least and the most nanoseconds that the waits can have taken. `function` may be "robust" or "inheriting".
static FRAME void contend(const char *function, int rounds, int micros) {
    struct contest it = {function, rounds, micros, syscall(SYS_gettid), .rwlock = PTHREAD_RWLOCK_INITIALIZER};
    int protocol = strcmp(function, "inheriting") ? PTHREAD_PRIO_NONE : PTHREAD_PRIO_INHERIT;
    if (!strstr(function, "rwlock")) it.mutex = new_mutex(PTHREAD_MUTEX_NORMAL, !strcmp(function, "robust"), protocol);
    sem_init(&it.is_held, 0, 0);
    sem_init(&it.is_free, 0, 0);
    pthread_t holder = start(hold, &it, 0);
    long waited = 0;
    for (int round = 0; round < rounds; round++) {
        while (sem_wait(&it.is_held)) {}
        it.is_asking = 1;
        long began = now(CLOCK_MONOTONIC);
        errno = EDOM;
        if (take_lock(&it) || errno != EDOM) abort();
        waited += now(CLOCK_MONOTONIC) - began;
        unlock(&it);
        sem_post(&it.is_free);
    }
    pthread_join(holder, NULL);
    say("%ld %ld", it.held, waited);
}

static void *die_holding(void *mutex) {
    pthread_mutex_lock(mutex);
    return NULL;
}

static _Atomic int other_tid;

static void *write_once(void *rwlock) {
    other_tid = syscall(SYS_gettid);
    pthread_rwlock_wrlock(rwlock);
    pthread_rwlock_unlock(rwlock);
    return NULL;
}

// Says the result of every call on every kind of lock.
static void results(void) {
    const struct timespec past = {1, 0}, invalid = {1, -1};
    for (int kind = 0; kind < 12; kind++) {
        int type = kind % 3, robust = kind / 3 % 2;
        pthread_mutex_t *mutex = new_mutex(type, robust, kind / 6 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
        say(" | %d", pthread_mutex_timedlock(mutex, &invalid));
        if (type != PTHREAD_MUTEX_NORMAL) say(" %d", pthread_mutex_lock(mutex));
        say(" %d", pthread_mutex_timedlock(mutex, &past));
        for (int count = 0; count < (type == PTHREAD_MUTEX_NORMAL ? 1 : 4); count++) say(" %d", pthread_mutex_unlock(mutex));
        if (!robust) continue;
        pthread_join(start(die_holding, mutex, 0), NULL);
        say(" %d", pthread_mutex_lock(mutex));
        pthread_mutex_unlock(mutex);
        for (int count = 0; count < 2; count++) say(" %d", pthread_mutex_lock(mutex));
    }
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    say(" | %d", pthread_rwlock_timedwrlock(&rwlock, &invalid));
    say(" %d", pthread_rwlock_clockrdlock(&rwlock, CLOCK_THREAD_CPUTIME_ID, &past));
    say(" %d", pthread_rwlock_wrlock(&rwlock));
    say(" %d", pthread_rwlock_wrlock(&rwlock));
    say(" %d", pthread_rwlock_rdlock(&rwlock));
    pthread_rwlock_unlock(&rwlock);
    // A reader must not pass a writer that waits.
    pthread_rwlock_rdlock(&rwlock);
    other_tid = 0;
    pthread_t writer = start(write_once, &rwlock, 0);
    while (!other_tid) sched_yield();
    await_sleep(other_tid);
    say(" %d", pthread_rwlock_timedrdlock(&rwlock, &past));
    pthread_rwlock_unlock(&rwlock);
    pthread_join(writer, NULL);
}

static FRAME void time_out(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    struct timespec until = after(CLOCK_REALTIME, 20);
    if (pthread_mutex_timedlock(&mutex, &until) != ETIMEDOUT) abort();
}

// Leaves the wait 1 KB of stack.
static FRAME void *on_small_stack(void *unused) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &lowest, &size);
    volatile char filler[(char *)&size - (char *)lowest - 1024];
    filler[0] = 0;
    time_out();
    return (void *)(long)filler[0];
}

static FRAME void *with_signals_blocked(void *unused) {
    sigset_t all, afterwards;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    time_out();
    pthread_sigmask(SIG_SETMASK, NULL, &afterwards);
    if (!sigismember(&afterwards, SIGSEGV)) abort();
    return NULL;
}

static FRAME void in_handler(int signal) { time_out(); }

static FRAME void *raise_on_alternate_stack(void *unused) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    return NULL;
}

static FRAME void while_exiting(void *unused) { time_out(); }

static void *exit_with_destructor(void *unused) {
    pthread_key_t key;
    pthread_key_create(&key, while_exiting);
    pthread_setspecific(key, "");
    return NULL;
}

static void awkward(void) {
    // Binding a lazy slot takes more stack than the small one has.
    time_out();
    void *(*works[])(void *) = {on_small_stack, with_signals_blocked, raise_on_alternate_stack, exit_with_destructor};
    for (int index = 0; index < 4; index++) pthread_join(start(works[index], NULL, 64 << 10), NULL);
    int status, child = fork();
    if (child == 0) time_out(), _exit(7);
    while (waitpid(child, &status, 0) < 0) {}
    say("%d", WEXITSTATUS(status));
}

static FRAME void *deadlock(void *unused) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    other_tid = syscall(SYS_gettid);
    pthread_mutex_lock(&mutex);
    return NULL;
}

// Says the thread's nanoseconds of CPU for each lock and unlock.
static FRAME void uncontended(long rounds) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    long began = now(CLOCK_THREAD_CPUTIME_ID);
    for (long round = 0; round < rounds; round++) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    say("%.1f", (double)(now(CLOCK_THREAD_CPUTIME_ID) - began) / rounds);
}

JNIEXPORT jstring JNICALL Java_NativeLocks_run(JNIEnv *env, jclass class, jstring line) {
    char command[32], word[PATH_MAX] = "";
    int first = 0, second = 0;
    const char *text = (*env)->GetStringUTFChars(env, line, NULL);
    sscanf(text, "%31s %4095s %d %d", command, word, &first, &second);
    (*env)->ReleaseStringUTFChars(env, line, text);
    answer[0] = 0;
    if (!strcmp(command, "contend")) contend(word, first, second);
    else if (!strcmp(command, "results")) results();
    else if (!strcmp(command, "awkward")) awkward();
    else if (!strcmp(command, "uncontended")) uncontended(atol(word));
    else if (!strcmp(command, "deadlock")) {
        other_tid = 0;
        start(deadlock, NULL, 0);
        while (!other_tid) sched_yield();
        await_sleep(other_tid);
    } else host_plugins(command, word, first);
    return (*env)->NewStringUTF(env, answer);
}
