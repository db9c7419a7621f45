// The commands that load builds of waiting_plugin.c, look at libraries' imports, and play another tool that hooks one.
#include <dlfcn.h>
#include <link.h>

static int (*plugins[16])(int millis);
static int plugin_count;

struct search {
    const char *library, *symbol;
    void **found;
    int hooks;
};

// Counts the slots outside an agent that lead into one, and finds the slot that is asked for.
static int search_imports(struct dl_phdr_info *info, size_t size, void *argument) {
    struct search *search = argument;
    ElfW(Addr) tags[DT_NUM] = {0};
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        if (header->p_type != PT_DYNAMIC) continue;
        for (ElfW(Dyn) *entry = (void *)(info->dlpi_addr + header->p_vaddr); entry->d_tag; entry++) {
            if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
        }
    }
    for (int plt = 0; plt < 2 && !strstr(info->dlpi_name, "libjprof"); plt++) {
        ElfW(Rela) *table = (void *)tags[plt ? DT_JMPREL : DT_RELA];
        for (size_t index = 0; index < tags[plt ? DT_PLTRELSZ : DT_RELASZ] / sizeof *table; index++) {
            size_t symbol = ELF64_R_SYM(table[index].r_info);
            if (symbol == 0) continue;
            void **slot = (void *)(info->dlpi_addr + table[index].r_offset);
            const char *name = (char *)tags[DT_STRTAB] + ((ElfW(Sym) *)tags[DT_SYMTAB])[symbol].st_name;
            Dl_info target;
            if (strncmp(name, "pthread_", 8) && strcmp(name, "dlsym")) continue;
            search->hooks += dladdr(*slot, &target) && strstr(target.dli_fname, "libjprof");
            if (!strcmp(info->dlpi_name, search->library) && !strcmp(name, search->symbol)) search->found = slot;
        }
    }
    return 0;
}

static struct search search(const char *library) {
    struct search search = {library, "pthread_mutex_timedlock"};
    dl_iterate_phdr(search_imports, &search);
    return search;
}

typedef int timed_lock(pthread_mutex_t *, const struct timespec *);
static timed_lock *under_tool, *copy;
static int tool_calls;

static int tool_hook(pthread_mutex_t *mutex, const struct timespec *until) {
    tool_calls++;
    return under_tool(mutex, until);
}

static _Atomic int is_churning;
static pthread_t churner;

// Each load must find the library's variables fresh.
static void *churn(void *path) {
    long loads = 0;
    for (; is_churning; loads++) {
        void *library = dlopen(path, loads % 2 ? RTLD_NOW : RTLD_LAZY);
        ((int (*)(int))dlsym(library, "work"))(0);
        if (*(int *)dlsym(library, "calls") != 1) abort();
        dlclose(library);
    }
    return (void *)loads;
}

static void host_plugins(const char *command, const char *path, int is_deep) {
    if (!strcmp(command, "open")) {
        plugins[plugin_count++] = dlsym(dlopen(path, RTLD_LAZY | (is_deep ? RTLD_DEEPBIND : 0)), "work");
    } else if (!strcmp(command, "open-only")) {
        dlopen(path, RTLD_LAZY);
    } else if (!strcmp(command, "bind")) {
        *search(path).found = dlsym(RTLD_DEFAULT, "pthread_mutex_timedlock");
    } else if (!strcmp(command, "work")) {
        for (int index = 0; index < plugin_count; index++) say("%d", plugins[index](20));
    } else if (!strcmp(command, "hooks")) {
        say("%d", search("").hooks);
    } else if (!strcmp(command, "tool")) {
        void **slot = search(path).found;
        under_tool = *slot;
        *slot = tool_hook;
    } else if (!strcmp(command, "tool-calls")) {
        say("%d", tool_calls);
    } else if (!strcmp(command, "copy")) {
        copy = *search(path).found;
    } else if (!strcmp(command, "call-copy")) {
        say("%d", copy(&(pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER, &(struct timespec){1, 0}));
    } else if (!strcmp(command, "churn")) {
        is_churning = 1;
        pthread_create(&churner, NULL, churn, strdup(path));
    } else if (!strcmp(command, "end-churn")) {
        void *loads;
        is_churning = 0;
        pthread_join(churner, &loads);
        say("%ld", (long)loads);
    } else {
        abort();
    }
}
