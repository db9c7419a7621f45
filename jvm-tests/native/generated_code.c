// A JIT in miniature, for GeneratedCode.java: it emits a counting loop and lists it in a perf map.

#include <jni.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const unsigned char COUNT_DOWN[] = {
    0x55,             // push rbp
    0x48, 0x89, 0xe5, // mov rbp, rsp
    0x48, 0xff, 0xcf, // again: dec rdi
    0x75, 0xfb,       // jnz again
    0x5d,             // pop rbp
    0xc3,             // ret
};

JNIEXPORT jlong JNICALL Java_GeneratedCode_generate(JNIEnv *env, jclass type, jstring name, jstring map) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char own_map[64];
    snprintf(own_map, sizeof own_map, "/tmp/perf-%d.map", getpid());
    FILE *file = fopen(map ? (*env)->GetStringUTFChars(env, map, NULL) : own_map, "a");
    if (code == MAP_FAILED || !file) abort();
    memcpy(code, COUNT_DOWN, sizeof COUNT_DOWN);
    fprintf(file, "%lx %zx %s\n", (unsigned long)code, sizeof COUNT_DOWN, (*env)->GetStringUTFChars(env, name, NULL));
    fclose(file);
    return (jlong)code;
}

JNIEXPORT void JNICALL Java_GeneratedCode_call(JNIEnv *env, jclass type, jlong function) {
    ((void (*)(long))function)(5000000);
}
