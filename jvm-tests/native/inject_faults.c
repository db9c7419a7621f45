// Makes calls of jprof's agent fail, and no other library's. It is both preloaded and given as
// -agentpath:libinject_faults.so=AGENT, before the agent itself.
//
// A site is a kind of call with the agent's frames that lead to it. Each is written to the file FAULT_LOG when it is
// first met. FAULT_SITE names the one that fails, once; with FAULT_LASTS, so does every later call of its kind.
// A kind alone names its first call.
// The agent makes some system calls itself. A seccomp filter traps those by their address.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <jni.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

enum { SITE_FRAMES = 6, SITE_SLOTS = 1 << 16 };

static uintptr_t bias, code_start, code_end;
static const char *log_path, *chosen;
static int lasts;
static _Atomic(const char *) failing_kind;
static _Atomic uint64_t seen[SITE_SLOTS];

static long raw(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

static int is_agent(const void *pc) { return (uintptr_t)pc >= code_start && (uintptr_t)pc < code_end; }

static int is_new(uint64_t site) {
    for (uint64_t slot = site;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[slot % SITE_SLOTS], &found, site)) return 1;
        if (found == site) return 0;
    }
}

static int fails(const char *kind, const void *caller) {
    if (!is_agent(caller)) return 0;
    const char *failing = failing_kind;
    if (failing) return lasts && !strcmp(failing, kind);
    if (chosen && strncmp(chosen, kind, strlen(kind))) return 0;
    void *frames[32];
    uint64_t site = (uint64_t)kind[0];
    for (int i = 0, count = backtrace(frames, 32), taken = 0; i < count && taken < SITE_FRAMES; i++) {
        if (is_agent(frames[i]) && ++taken) site = (site ^ ((uintptr_t)frames[i] - bias)) * 0x9e3779b97f4a7c15u;
    }
    if (!is_new(site | 1)) return 0;
    char name[64];
    int length = snprintf(name, sizeof name - 1, "%s:%016lx", kind, site);
    if (chosen && strncmp(chosen, name, strlen(chosen))) return 0;
    name[length] = '\n';
    long log = raw(SYS_open, (long)log_path, O_WRONLY | O_APPEND | O_CREAT, 0600, 0, 0, 0);
    raw(SYS_write, log, (long)name, length + 1, 0, 0, 0);
    raw(SYS_close, log, 0, 0, 0, 0, 0);
    if (chosen) failing_kind = kind;
    return chosen != NULL;
}

// The error for a system call that is to fail, or 0. The agent must still be able to say what happened.
static int refusal(long number, long first, const void *caller) {
    switch (number) {
    case SYS_mmap: case SYS_mremap:
        return fails("mmap", caller) ? ENOMEM : 0;
    case SYS_open: case SYS_openat: case SYS_perf_event_open: case SYS_socket: case SYS_memfd_create:
        return fails("open", caller) ? EMFILE : 0;
    case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_sendto:
        return first != 2 && fails("write", caller) ? ENOSPC : 0;
    default:
        return 0;
    }
}

#define CALLER __builtin_return_address(0)
#define NEXT(name) ({ static __typeof__(name) *next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })
#define UNLESS(error, failure, call) ({ int refused = (error); refused ? (errno = refused, failure) : call; })
#define ALLOCATE(call) UNLESS(fails("allocation", CALLER) ? ENOMEM : 0, NULL, call)

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

void *malloc(size_t size) { return ALLOCATE(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return ALLOCATE(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return ALLOCATE(__libc_realloc(block, size)); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    return fails("allocation", CALLER) ? ENOMEM : NEXT(posix_memalign)(block, alignment, size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return fails("thread", CALLER) ? EAGAIN : NEXT(pthread_create)(thread, attributes, run, argument);
}

void *mmap64(void *at, size_t size, int access, int flags, int file, off64_t offset) {
    return UNLESS(refusal(SYS_mmap, 0, CALLER), MAP_FAILED, NEXT(mmap64)(at, size, access, flags, file, offset));
}

int open_file(const char *path, int flags, int mode) __asm__("open64");
int open_file(const char *path, int flags, int mode) {
    return UNLESS(refusal(SYS_open, 0, CALLER), -1, NEXT(open64)(path, flags, mode));
}

DIR *opendir(const char *path) { return UNLESS(refusal(SYS_open, 0, CALLER), NULL, NEXT(opendir)(path)); }

ssize_t write(int file, const void *bytes, size_t size) {
    return UNLESS(refusal(SYS_write, file, CALLER), -1, NEXT(write)(file, bytes, size));
}

ssize_t writev(int file, const struct iovec *pieces, int count) {
    return UNLESS(refusal(SYS_write, file, CALLER), -1, NEXT(writev)(file, pieces, count));
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    return UNLESS(refusal(SYS_write, file, CALLER), -1, NEXT(pwrite64)(file, bytes, size, offset));
}

long system_call(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long system_call(long number, long a, long b, long c, long d, long e, long f) {
    int refused = refusal(number, a, CALLER);
    long result = refused ? -refused : raw(number, a, b, c, d, e, f);
    return result < 0 && result > -4096 ? (errno = (int)-result, -1) : result;
}

// Rust's Instant::now panics when this fails. The agent's signal handlers, which block SIGTERM, do not use it.
int clock_gettime(clockid_t clock, struct timespec *time) {
    sigset_t blocked;
    int panics = clock == CLOCK_MONOTONIC && is_agent(CALLER) && !pthread_sigmask(SIG_BLOCK, NULL, &blocked) &&
                 !sigismember(&blocked, SIGTERM) && fails("clock", CALLER);
    return UNLESS(panics ? EINVAL : 0, -1, NEXT(clock_gettime)(clock, time));
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    int refused = refusal(info->si_syscall, r[REG_RDI], info->si_call_addr);
    r[REG_RAX] = refused ? -refused
                         : raw(info->si_syscall, r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]);
}

static int find_code(struct dl_phdr_info *object, size_t size, void *path) {
    for (int i = 0; i < object->dlpi_phnum && !strcmp(object->dlpi_name, path); i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        bias = object->dlpi_addr;
        code_start = bias + segment->p_vaddr;
        code_end = code_start + segment->p_memsz;
    }
    return 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define TRAP_IF(number) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)

static int trap_system_calls(void) {
    // Only the address's low half is compared. The handler makes any other library's call as it was meant.
    struct sock_filter rules[] = {
        LOAD(instruction_pointer),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)code_start),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)(code_end - code_start), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        LOAD(nr),
        TRAP_IF(SYS_mmap), TRAP_IF(SYS_mremap), TRAP_IF(SYS_open), TRAP_IF(SYS_openat), TRAP_IF(SYS_socket),
        TRAP_IF(SYS_memfd_create), TRAP_IF(SYS_write), TRAP_IF(SYS_pwrite64), TRAP_IF(SYS_sendto),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSYS, &action, NULL) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           raw(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, (long)&filter, 0, 0, 0);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *agent, void *reserved) {
    void *frame;
    backtrace(&frame, 1); // The first call loads the unwinder.
    log_path = getenv("FAULT_LOG"), chosen = getenv("FAULT_SITE"), lasts = getenv("FAULT_LASTS") != NULL;
    if (!dlopen(agent, RTLD_NOW)) return JNI_ERR;
    dl_iterate_phdr(find_code, agent);
    return code_end && !trap_system_calls() ? JNI_OK : JNI_ERR;
}
