// Loads an agent as a JVM would, and offers it a JVM that has no JVMTI. Usage: load_agent LIBRARY

#include <dlfcn.h>
#include <stdio.h>

static int get_no_environment(void *vm, void **environment, int version) { return -3; }

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (library == NULL) {
        puts(dlerror());
        return 2;
    }
    // GetEnv is the seventh entry of JNIInvokeInterface.
    void *functions[8] = {[6] = get_no_environment};
    void *vm = functions;
    int (*on_attach)(void *, const char *, void *) = dlsym(library, "Agent_OnAttach");
    printf("RETURNED %d\n", on_attach(&vm, "start", NULL));
    return 0;
}
