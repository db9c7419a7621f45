// The native side of NativeExit.java. A forked child exits first: it has the exit handlers too.
#include <jni.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t exiting;

static void announce(void) { sem_post(&exiting); }

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved) {
    sem_init(&exiting, 0, 0);
    atexit(announce);
    return JNI_VERSION_1_6;
}

JNIEXPORT void JNICALL Java_NativeExit_awaitExitHandlers(JNIEnv *env, jclass class) {
    while (sem_wait(&exiting)) continue;
    usleep(20000); // The agent's handler comes next.
}

JNIEXPORT void JNICALL Java_NativeExit_leave(JNIEnv *env, jclass class) {
    pid_t child = fork();
    if (child == 0) exit(0);
    waitpid(child, NULL, 0);
    exit(7);
}
