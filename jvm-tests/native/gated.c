// The native half of Gated.java. The two functions that mark its windows are not exported.

#include <jni.h>
#include <stdlib.h>

static volatile long opened, closed;
static void *volatile leaked;

__attribute__((noipa)) static void open_gate(void) {
    opened++;
}

__attribute__((noipa)) static void close_gate(void) {
    closed++;
}

JNIEXPORT void JNICALL Java_Gated_open(JNIEnv *env, jclass type) {
    open_gate();
}

JNIEXPORT void JNICALL Java_Gated_close(JNIEnv *env, jclass type) {
    close_gate();
}

JNIEXPORT void JNICALL Java_Gated_leak(JNIEnv *env, jclass type) {
    leaked = malloc(4 << 20);
}
