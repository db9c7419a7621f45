// The native side of NativeExit.java. A forked child exits first: it has the exit handlers too.
#include <jni.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_NativeExit_leave(JNIEnv *env, jclass class) {
    pid_t child = fork();
    if (child == 0) exit(0);
    waitpid(child, NULL, 0);
    exit(7);
}
