// The native half of NativeStacks.java. At -O2 none of this has a frame pointer.
#include <dlfcn.h>
#include <jvmti.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#define SEPARATE __attribute__((noipa))

// A store after a call keeps it from becoming a jump.
static volatile long sink;
static int handler_millis;

static long cpu_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

SEPARATE static void fill(char *buffer, size_t size) {
    memset(buffer, (int)sink, size);
    sink = buffer[size / 2];
}

SEPARATE static void spin_for(int millis) {
    static char buffer[1 << 20];
    for (long end = cpu_micros() + millis * 1000L; cpu_micros() < end;) fill(buffer, sizeof buffer);
}

JNIEXPORT void JNICALL Java_NativeStacks_spin(JNIEnv *env, jclass type, jint millis) {
    spin_for(millis);
    sink++;
}

SEPARATE static void call_java(JNIEnv *env, jclass type) {
    (*env)->CallStaticVoidMethod(env, type, (*env)->GetStaticMethodID(env, type, "calledBack", "()V"));
    sink++;
}

JNIEXPORT void JNICALL Java_NativeStacks_callBack(JNIEnv *env, jclass type) {
    call_java(env, type);
    sink++;
}

SEPARATE static void on_signal(int number) {
    spin_for(handler_millis);
    sink++;
}

JNIEXPORT void JNICALL Java_NativeStacks_spinInHandler(JNIEnv *env, jclass type, jint millis) {
    handler_millis = millis;
    signal(SIGWINCH, on_signal);
    raise(SIGWINCH);
    sink++;
}

JNIEXPORT void JNICALL Java_NativeStacks_runPlugin(JNIEnv *env, jclass type, jstring path, jint millis) {
    const char *text = (*env)->GetStringUTFChars(env, path, NULL);
    void *plugin = dlopen(text, RTLD_NOW);
    (*env)->ReleaseStringUTFChars(env, path, text);
    void (*run)(void) = (void (*)(void))dlsym(plugin, "plugin_run");
    for (long end = cpu_micros() + millis * 1000L; cpu_micros() < end;) run();
    dlclose(plugin);
}

JNIEXPORT jboolean JNICALL Java_NativeStacks_redefine(JNIEnv *env, jclass type, jclass target, jbyteArray file) {
    JavaVM *vm;
    jvmtiEnv *jvmti;
    jvmtiCapabilities wanted = {.can_redefine_classes = 1};
    (*env)->GetJavaVM(env, &vm);
    (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2);
    (*jvmti)->AddCapabilities(jvmti, &wanted);
    jbyte *bytes = (*env)->GetByteArrayElements(env, file, NULL);
    jvmtiClassDefinition definition = {target, (*env)->GetArrayLength(env, file), (unsigned char *)bytes};
    jvmtiError error = (*jvmti)->RedefineClasses(jvmti, 1, &definition);
    (*env)->ReleaseByteArrayElements(env, file, bytes, JNI_ABORT);
    return error == JVMTI_ERROR_NONE;
}
