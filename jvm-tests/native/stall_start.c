// An agent that holds the JVM at the very start of its life, before it handles any signal. With the option
// "late", it holds it after that, but before JVMTI's live phase. With "collection", it holds it in the pause of
// each collection instead.

#include <jvmti.h>
#include <stdio.h>
#include <string.h>

// One empty line lets it go on.
static jint stall(void) {
    puts("STALLED");
    fflush(stdout);
    return getchar() == '\n' ? JNI_OK : JNI_ERR;
}

static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *env) { stall(); }

static void JNICALL on_collection(jvmtiEnv *jvmti) { stall(); }

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    if (options == NULL || *options == '\0') return stall();
    jvmtiEnv *jvmti;
    jvmtiEventCallbacks callbacks = {.VMStart = on_start, .GarbageCollectionStart = on_collection};
    jvmtiCapabilities capabilities = {.can_generate_garbage_collection_events = 1};
    jvmtiEvent event = strcmp(options, "late") == 0 ? JVMTI_EVENT_VM_START : JVMTI_EVENT_GARBAGE_COLLECTION_START;
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2) != JNI_OK) return JNI_ERR;
    (*jvmti)->AddCapabilities(jvmti, &capabilities);
    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
    return (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, event, NULL);
}
