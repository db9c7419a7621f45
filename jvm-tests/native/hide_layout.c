// An agent that makes the JVM look like another release, by changing its tables. The option says how:
//   missing: they no longer describe PcDesc.
//   moved:   they place a method's bytecodes where they are not, which only interpreted frames give away.
//   future:  the release is 99.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jni.h>
#include <stdint.h>
#include <string.h>

static uint64_t exported(const char *name) { return *(uint64_t *)dlsym(RTLD_DEFAULT, name); }

#define COLUMN(type, row, name) (*(type *)((row) + exported("gHotSpotVM" name "Offset")))

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    const char *name;
    uint64_t row = exported("gHotSpotVMStructs");
    for (; (name = COLUMN(const char *, row, "StructEntryTypeName")) != NULL;
         row += exported("gHotSpotVMStructEntryArrayStride")) {
        if (strcmp(options, "missing") == 0 && strcmp(name, "PcDesc") == 0) {
            COLUMN(const char *, row, "StructEntryTypeName") = "Renamed";
        }
        const char *field = COLUMN(const char *, row, "StructEntryFieldName");
        if (strcmp(options, "future") == 0 && strcmp(field, "_vm_major_version") == 0) {
            static int future = 99;
            COLUMN(int *, row, "StructEntryAddress") = &future;
        }
    }
    row = exported("gHotSpotVMTypes");
    for (; (name = COLUMN(const char *, row, "TypeEntryTypeName")) != NULL;
         row += exported("gHotSpotVMTypeEntryArrayStride")) {
        if (strcmp(options, "moved") == 0 && strcmp(name, "ConstMethod") == 0) {
            COLUMN(uint64_t, row, "TypeEntrySize") += 1 << 16;
        }
    }
    return JNI_OK;
}
