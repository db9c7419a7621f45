// Another profiler in miniature, loaded with -agentpath: it owns SIGPROF and the profiling timer.
// At exit it prints SIGPROF_TICKS, SIGPROF_STRAYS (signals that were not its own), and
// SIGPROF_INTACT (1 if its timer still runs and its handler is still reached).

#include <jni.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/time.h>

static atomic_int ticks, probes, strays;

static void count(int signal, siginfo_t *info, void *context) {
    atomic_fetch_add(info->si_code == SI_KERNEL ? &ticks : info->si_code == SI_TKILL ? &probes : &strays, 1);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct itimerval period = {{0, 10000}, {0, 10000}};
    return sigaction(SIGPROF, &action, NULL) || setitimer(ITIMER_PROF, &period, NULL);
}

JNIEXPORT void JNICALL Agent_OnUnload(JavaVM *vm) {
    struct itimerval period;
    getitimer(ITIMER_PROF, &period);
    int earlier_probes = probes;
    raise(SIGPROF);
    int intact = probes > earlier_probes && period.it_interval.tv_usec == 10000;
    printf("SIGPROF_TICKS %d\nSIGPROF_STRAYS %d\nSIGPROF_INTACT %d\n", ticks, strays + earlier_probes, intact);
    fflush(stdout);
}
