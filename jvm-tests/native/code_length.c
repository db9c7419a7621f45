/* Gives Traced.java the length of the bytecode that the JVM now has for a class's methods. */

#include <jvmti.h>

JNIEXPORT jint JNICALL Java_Traced_codeLength(JNIEnv *env, jclass traced, jclass type) {
    static jvmtiEnv *jvmti;
    if (!jvmti) {
        JavaVM *vm;
        jvmtiCapabilities wanted = {.can_get_bytecodes = 1};
        (*env)->GetJavaVM(env, &vm);
        (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2);
        (*jvmti)->AddCapabilities(jvmti, &wanted);
    }
    jint count, total = 0;
    jmethodID *methods;
    if ((*jvmti)->GetClassMethods(jvmti, type, &count, &methods) != JVMTI_ERROR_NONE) return -1;
    for (int i = 0; i < count; i++) {
        jint length;
        unsigned char *code;
        if ((*jvmti)->GetBytecodes(jvmti, methods[i], &length, &code) == JVMTI_ERROR_NONE) {
            total += length;
            (*jvmti)->Deallocate(jvmti, code);
        }
    }
    (*jvmti)->Deallocate(jvmti, (unsigned char *)methods);
    return total;
}
