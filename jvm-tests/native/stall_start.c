// An agent that holds the JVM at the very start of its life, before it handles any signal. With the option
// "late", it holds it after that, but before JVMTI's live phase.

#include <jvmti.h>
#include <stdio.h>

// One empty line lets it go on.
static jint stall(void) {
    puts("STALLED");
    fflush(stdout);
    return getchar() == '\n' ? JNI_OK : JNI_ERR;
}

static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *env) { stall(); }

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    if (options == NULL || *options == '\0') return stall();
    jvmtiEnv *jvmti;
    jvmtiEventCallbacks callbacks = {.VMStart = on_start};
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) != JNI_OK) return JNI_ERR;
    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
    return (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_VM_START, NULL);
}
