// An agent that makes the JVM look like one whose layout has changed: its tables no longer describe PcDesc.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jni.h>
#include <stdint.h>
#include <string.h>

static uint64_t exported(const char *name) { return *(uint64_t *)dlsym(RTLD_DEFAULT, name); }

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    uint64_t row = exported("gHotSpotVMStructs") + exported("gHotSpotVMStructEntryTypeNameOffset");
    for (; *(const char **)row != NULL; row += exported("gHotSpotVMStructEntryArrayStride")) {
        if (strcmp(*(const char **)row, "PcDesc") == 0) *(const char **)row = "Renamed";
    }
    return JNI_OK;
}
