// host LIBJVM CLASSPATH: embeds a JVM, has Obedient spin in it, prints READY, and then does as each line says,
// all without telling the JVM. "_exit N" exits; "disconnect" shuts down every connected socket; "leave"
// ends only the first thread. At the end of its input it returns from main.

#include <dlfcn.h>
#include <jni.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void *run_jvm(void *arguments) {
    char **argv = arguments, class_path[4096];
    jint (*create)(JavaVM **, void **, void *) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "JNI_CreateJavaVM");
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", argv[2]);
    JavaVMOption option = {.optionString = class_path};
    JavaVMInitArgs options = {.version = JNI_VERSION_1_8, .nOptions = 1, .options = &option};
    JavaVM *vm;
    JNIEnv *env;
    if (create == NULL || create(&vm, (void **)&env, &options) != JNI_OK) _exit(2);
    jclass program = (*env)->FindClass(env, "Obedient");
    (*env)->CallStaticVoidMethod(env, program, (*env)->GetStaticMethodID(env, program, "spin", "()V"));
    (*env)->CallStaticVoidMethod(env, program, (*env)->GetStaticMethodID(env, program, "labour", "()V"));
    (*vm)->DetachCurrentThread(vm);
    return NULL;
}

static void disconnect(void) {
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        struct sockaddr_storage peer;
        socklen_t length = sizeof peer;
        if (getpeername(descriptor, (struct sockaddr *)&peer, &length) == 0) shutdown(descriptor, SHUT_RDWR);
    }
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc != 3 || pthread_create(&thread, NULL, run_jvm, argv) != 0) return 2;
    pthread_join(thread, NULL);
    puts("READY");
    fflush(stdout);
    char line[64];
    while (fgets(line, sizeof line, stdin) != NULL) {
        int status;
        if (sscanf(line, "_exit %d", &status) == 1) _exit(status);
        if (strcmp(line, "disconnect\n") == 0) disconnect();
        if (strcmp(line, "leave\n") == 0) pthread_exit(NULL);
    }
    return 0;
}
