// The native methods of Areas.java, each of which makes a known number of bytes resident in one way.

#include <alloca.h>
#include <jni.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *volatile sink;

static void *touched(void *block, size_t bytes) {
    sink = block;
    return memset(sink, 1, bytes);
}

// Each block begins with a link to the one before.
JNIEXPORT void JNICALL Java_Areas_allocate(JNIEnv *env, jclass areas, jlong bytes, jint size, jint keep_one_in) {
    void **last = NULL;
    for (jlong sum = 0; sum < bytes; sum += size + 8) {
        void **block = touched(malloc(size), size);
        *block = last;
        last = block;
    }
    for (long index = 0; last != NULL; index++) {
        void **before = *last;
        if (index % keep_one_in != 0) free(last);
        last = before;
    }
}

JNIEXPORT void JNICALL Java_Areas_allocateUntouched(JNIEnv *env, jclass areas, jlong bytes) {
    volatile char *block = sink = malloc(bytes);
    for (jlong at = 0; at < bytes; at += 4096) (void)block[at];
}

JNIEXPORT void JNICALL Java_Areas_map(JNIEnv *env, jclass areas, jlong bytes) {
    touched(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
}

JNIEXPORT void JNICALL Java_Areas_useStack(JNIEnv *env, jclass areas, jint bytes) {
    touched(alloca(bytes), bytes);
}

JNIEXPORT void JNICALL Java_Areas_trim(JNIEnv *env, jclass areas) {
    malloc_trim(0);
}

static sem_t is_churning;

// Blocks of two sizes are cut off the one large free chunk, which so goes from bin to bin.
static void *churn(void *bytes) {
    enum { BLOCK = 64 << 10, MOST = 1000 };
    size_t count = (size_t)bytes / BLOCK;
    void *blocks[MOST];
    for (size_t index = 0; index < count && index < MOST; index++) blocks[index] = touched(malloc(BLOCK), BLOCK);
    sink = malloc(BLOCK);
    for (size_t index = 0; index < count && index < MOST; index++) free(blocks[index]);
    sem_post(&is_churning);
    for (;;) {
        void *first = sink = malloc(20000), *second = sink = malloc(30000);
        free(first);
        free(second);
    }
    return NULL;
}

JNIEXPORT void JNICALL Java_Areas_churn(JNIEnv *env, jclass areas, jlong bytes) {
    pthread_t thread;
    sem_init(&is_churning, 0, 0);
    pthread_create(&thread, NULL, churn, (void *)bytes);
    while (sem_wait(&is_churning) != 0) {}
}
