// The native side of NativeLeaks.java. Each case prints TRUTH, its name, the bytes that it allocates and those that it keeps.
#define _GNU_SOURCE
#include <errno.h>
#include <jni.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define NATIVE(name, ...) JNIEXPORT void JNICALL Java_NativeLeaks_##name(JNIEnv *env, jclass class, ##__VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "FAILED %s\n", #condition), abort()))
#define RUN(name, times, allocated, kept) \
    for (long i = 0; i < (times); i++) name(); \
    truth(#name, (long)(times) * (allocated), (long)(times) * (kept))

enum { PAGE = 4096, KB = 1024, MB = 1 << 20 };

// The compiler must not see that a block goes unused, nor what a value is.
FRAME static void *use(void *block) { return block; }
FRAME static size_t opaque(size_t size) { return size; }

static void truth(const char *name, long allocated, long kept) {
    printf("TRUTH %s %ld %ld\n", name, allocated, kept);
    fflush(stdout);
}

static char *aligned(void) {
    void *block;
    CHECK(posix_memalign(&block, 256, 1000) == 0);
    return block;
}

FRAME static void keep_malloc(void) { use(malloc(1000)); }
FRAME static void keep_calloc(void) { use(calloc(10, 100)); }
FRAME static void keep_grown(void) { use(realloc(use(malloc(100)), 5000)); }
FRAME static void keep_shrunk(void) { use(realloc(use(malloc(1000)), 990)); }
FRAME static void keep_realloc_null(void) { use(realloc(use(NULL), 1000)); }
FRAME static void keep_reallocarray(void) { use(reallocarray(use(malloc(100)), 30, 100)); }
FRAME static void keep_posix_memalign(void) { use(aligned()); }
FRAME static void keep_aligned_alloc(void) { use(aligned_alloc(512, 1024)); }
FRAME static void keep_memalign(void) { use(memalign(128, 1000)); }
FRAME static void keep_valloc(void) { use(valloc(1000)); }
FRAME static void keep_strdup(void) { use(strdup(use("123456789"))); }

FRAME static void keep_after_failure(void) {
    errno = EDOM;
    void *block = use(malloc(1000));
    CHECK(errno == EDOM && !use(realloc(block, opaque(SIZE_MAX / 2))));
    CHECK(!use(malloc(opaque(SIZE_MAX / 2))) && errno == ENOMEM && !use(calloc(opaque(SIZE_MAX / 2), 4)));
}

FRAME static void tidy_free(void) {
    errno = EDOM;
    free(use(malloc(1000)));
    free(use(aligned()));
    free(use(NULL));
    CHECK(errno == EDOM);
}

FRAME static void tidy_realloc_zero(void) { free(realloc(use(malloc(1000)), opaque(0))); }

// The C library moves the caller's block, and frees its own.
FRAME static void tidy_getline(void) {
    static char text[3000] = {[0 ... 2998] = 'x'};
    size_t size = 16;
    char *line = use(malloc(size));
    FILE *file = fmemopen(text, sizeof text, "r");
    CHECK(getline(&line, &size, file) > 2000);
    fclose(file);
    free(line);
}

NATIVE(family) {
    RUN(keep_malloc, 50, 1000, 1000);
    RUN(keep_calloc, 50, 1000, 1000);
    RUN(keep_grown, 50, 5100, 5000);
    RUN(keep_shrunk, 50, 1990, 990);
    RUN(keep_realloc_null, 50, 1000, 1000);
    RUN(keep_reallocarray, 50, 3100, 3000);
    RUN(keep_posix_memalign, 50, 1000, 1000);
    RUN(keep_aligned_alloc, 50, 1024, 1024);
    RUN(keep_memalign, 50, 1000, 1000);
    RUN(keep_valloc, 50, 1000, 1000);
    RUN(keep_strdup, 50, 10, 10);
    RUN(keep_after_failure, 50, 1000, 1000);
    RUN(tidy_free, 50, 2000, 0);
    RUN(tidy_realloc_zero, 50, 1000, 0);
    // What the C library allocates for itself is not known.
    RUN(tidy_getline, 50, -1, 0);
}

static char *map_at(void *at, size_t pages, int access, int flags) {
    char *start = mmap(at, pages * PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static char *map(size_t pages) { return map_at(NULL, pages, PROT_READ | PROT_WRITE, 0); }

FRAME static void keep_mmap(void) { map(64); }
FRAME static void keep_odd_length(void) { use(mmap64(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }
FRAME static void keep_ends(void) { munmap(map(64) + 8 * PAGE, 40 * PAGE); }
FRAME static void keep_remapped(void) { use(mremap(map(16), 16 * PAGE, 64 * PAGE, MREMAP_MAYMOVE)); }
FRAME static void keep_uncommitted(void) { map_at(map(64), 16, PROT_NONE, MAP_FIXED); }
FRAME static void keep_replaced(void) { map_at(map(64), 32, PROT_READ, MAP_FIXED); }
FRAME static void keep_after_bad_munmap(void) { CHECK(munmap(map(64) + 1, 64 * PAGE) == -1 && errno == EINVAL); }
FRAME static void tidy_reservation(void) { map_at(NULL, 64, PROT_NONE, 0); }

FRAME static void tidy_spanning(void) {
    char *start = map_at(NULL, 96, PROT_NONE, 0);
    for (int part = 0; part < 3; part++) map_at(start + part * 32 * PAGE, 32, PROT_READ, MAP_FIXED);
    munmap(start, 96 * PAGE);
}

FRAME static void tidy_in_pieces(void) {
    char *start = map(1000);
    munmap(start + 333 * PAGE, 100 * PAGE);
    munmap(start, 333 * PAGE);
    munmap(start + 433 * PAGE, 567 * PAGE);
}

NATIVE(mappings) {
    RUN(keep_mmap, 20, 64 * PAGE, 64 * PAGE);
    RUN(keep_odd_length, 20, PAGE, PAGE);
    RUN(keep_ends, 20, 64 * PAGE, 24 * PAGE);
    RUN(keep_remapped, 20, 80 * PAGE, 64 * PAGE);
    RUN(keep_uncommitted, 20, 64 * PAGE, 48 * PAGE);
    RUN(keep_replaced, 20, 96 * PAGE, 64 * PAGE);
    RUN(keep_after_bad_munmap, 20, 64 * PAGE, 64 * PAGE);
    RUN(tidy_reservation, 20, 0, 0);
    RUN(tidy_spanning, 20, 96 * PAGE, 0);
    RUN(tidy_in_pieces, 20, 1000 * PAGE, 0);
}

FRAME static void keep_large(void) { use(malloc(4 * MB)); }

// The allocator has to map more for these.
NATIVE(large) { RUN(keep_large, 20, 4 * MB, 4 * MB); }

NATIVE(mapAndKeep) { *map(64) = 1; }

NATIVE(mapAndUnmap) { munmap(map(64), 64 * PAGE); }

// All sizes come from one call, so only their sizes tell them apart.
FRAME static void churn(size_t size) { free(use(malloc(size))); }
FRAME static void size_tiny(void) { churn(24); }
FRAME static void size_same_class(void) { churn(25); }
FRAME static void size_medium(void) { churn(3000); }
FRAME static void size_huge(void) { churn(MB); }

NATIVE(sizes) {
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 40000; i++) size_tiny(), size_same_class();
        for (int i = 0; i < 300; i++) size_medium();
        size_huge();
    }
    truth("size_tiny", 100L * 40000 * 24, 0);
    truth("size_same_class", 100L * 40000 * 25, 0);
    truth("size_medium", 100L * 300 * 3000, 0);
    truth("size_huge", 100L * MB, 0);
}

FRAME static void keep_small(void) { use(malloc(48)); }

// A trickle of under 200 KB a second, beside 2,000 times as much of the same size that is freed.
NATIVE(trickle) {
    for (int i = 0; i < 5000; i++) {
        keep_small();
        for (int j = 0; j < 2000; j++) churn(48);
        usleep(250);
    }
    truth("keep_small", 5000 * 48, 5000 * 48);
    truth("churn", 5000 * 2000 * 48, 0);
}

static void *chain;

FRAME static void keep_linked(void) {
    void **block = malloc(24);
    *block = chain;
    chain = block;
}

NATIVE(many, jint count) { RUN(keep_linked, count, 24, 24); }

enum { STORM_THREADS = 6, SHARED = 64 };
static _Atomic(void *) blocks[SHARED], pages[SHARED];
static atomic_bool is_calm;
static pthread_t storm[STORM_THREADS];

// Each block is freed by whichever thread finds it, so addresses pass between threads all the time.
FRAME static void *storm_thread(void *seed) {
    unsigned state = (uintptr_t)seed;
    while (!is_calm) {
        size_t size = 16 + rand_r(&state) % 3000, slot = rand_r(&state) % SHARED;
        size_t *block = malloc(size), *other;
        *block = size;
        if ((other = atomic_exchange(&blocks[slot], block))) {
            size_t before = *other;
            other = realloc(other, size);
            CHECK(*other == before);
            free(other);
        }
        if (size % 64 == 0 && (other = atomic_exchange(&pages[slot], map(2)))) munmap(other, 2 * PAGE);
        if (size % 512 == 0) usleep(100);
    }
    return NULL;
}

NATIVE(beginStorm) {
    is_calm = 0;
    for (uintptr_t i = 0; i < STORM_THREADS; i++) CHECK(!pthread_create(&storm[i], NULL, storm_thread, (void *)i));
}

NATIVE(endStorm) {
    is_calm = 1;
    for (int i = 0; i < STORM_THREADS; i++) pthread_join(storm[i], NULL);
    for (int i = 0; i < SHARED; i++) {
        void *page = atomic_exchange(&pages[i], NULL);
        free(atomic_exchange(&blocks[i], NULL));
        if (page) munmap(page, 2 * PAGE);
    }
}

FRAME static void keep_in_child(void) { use(malloc(10 * KB)); }

// A child allocates far more than the rings hold, and then ends or runs another program.
NATIVE(forks) {
    for (int round = 0; round < 4; round++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            for (int i = 0; i < 20000; i++) keep_in_child();
            if (round % 2) execlp("sh", "sh", "-c", "exit 7", NULL);
            _exit(7);
        }
        while (waitpid(child, &status, 0) == -1) CHECK(errno == EINTR);
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
    truth("keep_in_child", 0, 0);
}

static double cpu_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

// The CPU time of a malloc and its free, with 64 blocks of 16 to 520 bytes in use.
NATIVE(cost, jint pairs) {
    void *held[64] = {0};
    double began = cpu_nanos();
    for (int i = 0; i < pairs; i++) {
        free(held[i % 64]);
        held[i % 64] = use(malloc(16 + i % 64 * 8));
    }
    printf("COST_NS %f\n", (cpu_nanos() - began) / pairs);
    fflush(stdout);
    for (int i = 0; i < 64; i++) free(held[i]);
}
