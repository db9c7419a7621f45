// An agent that holds the JVM at the very start of its life, before it handles any signal.

#include <jni.h>
#include <stdio.h>

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    puts("STALLED");
    fflush(stdout);
    // One empty line lets it go on.
    return getchar() == '\n' ? JNI_OK : JNI_ERR;
}
