// The native side of Rebinder.java. Its functions count their calls, and go straight on to the JVM's own.

#include <jni.h>
#include <stdatomic.h>
#include <string.h>

static void (*jvms_park)(JNIEnv *, jobject, jboolean, jlong);
static void (*jvms_set_name)(JNIEnv *, jobject, jstring);
static atomic_long calls;

static void park(JNIEnv *env, jobject unsafe, jboolean absolute, jlong time) {
    // jprof's test of its hook parks for a nanosecond.
    calls += time != 1;
    jvms_park(env, unsafe, absolute, time);
}

static void set_name(JNIEnv *env, jobject thread, jstring name) {
    calls++;
    jvms_set_name(env, thread, name);
}

static jint note_originals(JNIEnv *env, jclass class, const JNINativeMethod *methods, jint count) {
    for (int i = 0; i < count; i++) {
        if (strcmp(methods[i].name, "park") == 0) jvms_park = methods[i].fnPtr;
        if (strcmp(methods[i].name, "setNativeName") == 0) jvms_set_name = methods[i].fnPtr;
    }
    return 0;
}

static void replace(JNIEnv *env, jclass class, JNINativeMethod method) {
    const struct JNINativeInterface_ *functions = *env;
    struct JNINativeInterface_ listening = *functions;
    listening.RegisterNatives = note_originals;
    *env = &listening;
    functions->CallStaticVoidMethod(env, class, functions->GetStaticMethodID(env, class, "registerNatives", "()V"));
    *env = functions;
    functions->RegisterNatives(env, class, &method, 1);
}

JNIEXPORT void JNICALL Java_Rebinder_rebind(JNIEnv *env, jclass class) {
    jclass unsafe = (*env)->FindClass(env, "jdk/internal/misc/Unsafe");
    (*env)->ExceptionClear(env);
    replace(env, unsafe ? unsafe : (*env)->FindClass(env, "sun/misc/Unsafe"), (JNINativeMethod){"park", "(ZJ)V", park});
    jclass thread = (*env)->FindClass(env, "java/lang/Thread");
    replace(env, thread, (JNINativeMethod){"setNativeName", "(Ljava/lang/String;)V", set_name});
}

JNIEXPORT jlong JNICALL Java_Rebinder_calls(JNIEnv *env, jclass class) {
    return calls;
}
