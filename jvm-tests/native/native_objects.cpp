// The C++ side of NativeLeaks.java. It prints what native_leaks.c does.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <jni.h>
#include <new>
#include <string>

#define FRAME extern "C" __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define RUN(name, allocated, kept) \
    for (int i = 0; i < 50; i++) name(); \
    std::printf("TRUTH " #name " %d %d\n", 50 * (allocated), 50 * (kept))

struct Plain { char bytes[1000]; };
struct alignas(256) Aligned { char bytes[1024]; };

template <typename T> __attribute__((noipa)) static T use(T value) { return value; }

FRAME void keep_new(void) { use(new Plain); }
FRAME void keep_array(void) { use(new char[1000]); }
FRAME void keep_nothrow(void) { use(new (std::nothrow) Plain); }
FRAME void keep_overaligned(void) { use(new Aligned); }

FRAME void tidy_delete(void) {
    delete use(new Plain);
    delete[] use(new char[1000]);
    delete use(new Aligned);
}

// The C++ library allocates, and code that was inlined here frees.
FRAME void tidy_string(void) { use(std::string(use(999), 'x').size()); }

FRAME void tidy_exception(void) {
    try {
        use(new char[use(SIZE_MAX / 4)]);
        std::abort();
    } catch (const std::bad_alloc &) {
    }
}

extern "C" JNIEXPORT void JNICALL Java_NativeLeaks_objects(JNIEnv *, jclass) {
    RUN(keep_new, 1000, 1000);
    RUN(keep_array, 1000, 1000);
    RUN(keep_nothrow, 1000, 1000);
    RUN(keep_overaligned, 1024, 1024);
    RUN(tidy_delete, 3024, 0);
    RUN(tidy_string, 1000, 0);
    RUN(tidy_exception, -1, 0);
    std::fflush(stdout);
}
