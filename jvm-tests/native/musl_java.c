// musl_java JAVA [OPTION]... -cp PATH CLASS: runs the libjvm.so on LD_LIBRARY_PATH on musl, though it was built for glibc.
// It is built with musl-gcc -rdynamic, and supplies the few functions that the JDK then misses.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jni.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *__rawmemchr(const void *text, int byte) { return memchr(text, byte, (size_t)-1 / 2); }
char *__strdup(const char *text) { return strdup(text); }
char *__strtok_r(char *text, const char *separators, char **rest) { return strtok_r(text, separators, rest); }
void *__sched_cpualloc(size_t count) { return CPU_ALLOC(count); }
void __sched_cpufree(void *set) { CPU_FREE(set); }
int __getpagesize(void) { return getpagesize(); }
int __isnan(double number) { return isnan(number); }
int __isnanf(float number) { return isnan(number); }
void *dlvsym(void *library, const char *name, const char *version) { return dlsym(library, name); }
int malloc_trim(size_t spare) { return 0; }

// The JVM asks for the names of glibc and its threads.
size_t confstr(int name, char *text, size_t size) {
    if (size > 0) strncpy(text, "musl", size);
    return sizeof "musl";
}

static void *run(void *arguments) {
    char **argv = (char **)arguments + 2, class_path[4096];
    JavaVMOption options[16] = {{.optionString = class_path}};
    JavaVMInitArgs all = {.version = JNI_VERSION_1_8, .nOptions = 1, .options = options};
    while (strcmp(*argv, "-cp") != 0 && all.nOptions < 16) options[all.nOptions++].optionString = *argv++;
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", argv[1]);
    void *library = dlopen("libjvm.so", RTLD_NOW | RTLD_GLOBAL);
    if (library == NULL) return fputs(dlerror(), stderr), NULL;
    jint (*create)(JavaVM **, void **, void *) = dlsym(library, "JNI_CreateJavaVM");
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, (void **)&env, &all) != JNI_OK) return NULL;
    jclass program = (*env)->FindClass(env, argv[2]);
    jmethodID main = (*env)->GetStaticMethodID(env, program, "main", "([Ljava/lang/String;)V");
    (*env)->CallStaticVoidMethod(env, program, main, NULL);
    (*env)->ExceptionDescribe(env);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    return argc < 5 || pthread_create(&thread, &attributes, run, argv) != 0 || pthread_join(thread, NULL) != 0;
}
