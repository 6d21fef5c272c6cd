// Runs kernels on the host, for tests. A block's threads are coroutines, which take turns at each wait.
// They go backwards, as the blocks do, so that a kernel that relies on their order fails its test.

#define _XOPEN_SOURCE 700
#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#define HELPER static inline
#define SHARED static _Thread_local
#define THREAD host.thread
#define BLOCK host.block
#define UNROLL(times)
#define ENTRY(name, Arguments, together)                                  \
    static void name##_untyped(const void *all) { name##_body(all); }     \
    void name(const void *all, int size, int blocks, int threads) {       \
        if (size != sizeof(Arguments)) abort();                           \
        run_grid(name##_untyped, all, blocks, threads, together);         \
    }

enum { MAX_THREADS = 512, LANES = 32, STACK_BYTES = 32768 };

typedef struct {
    int arrived, rounds;
} Barrier;

typedef struct {
    ucontext_t context;
    int is_done, round;
    // It waits until this has finished its round.
    const Barrier *barrier;
    char stack[STACK_BYTES];
} Coroutine;

static _Thread_local struct {
    void (*body)(const void *);
    const void *arguments;
    int block, thread, threads;
    ucontext_t scheduler;
    Coroutine *coroutines;
    Barrier of_block, of_warps[MAX_THREADS / LANES];
    float offered[2][MAX_THREADS];
} host;

static void meet(Barrier *barrier, int threads) {
    Coroutine *own = &host.coroutines[THREAD];
    own->barrier = barrier;
    own->round = barrier->rounds;
    if (++barrier->arrived == threads) barrier->arrived = 0, barrier->rounds++;
    else swapcontext(&own->context, &host.scheduler);
}

static void wait_for_block(void) { meet(&host.of_block, host.threads); }

static float exchange(float value, int lanes_apart) {
    Barrier *barrier = &host.of_warps[THREAD / LANES];
    float *offered = host.offered[barrier->rounds % 2];
    offered[THREAD] = value;
    meet(barrier, LANES);
    return offered[THREAD ^ lanes_apart];
}

static void run_thread(void) {
    host.body(host.arguments);
    host.coroutines[THREAD].is_done = 1;
}

static void start(Coroutine *own) {
    getcontext(&own->context);
    own->context.uc_stack = (stack_t){.ss_sp = own->stack, .ss_size = STACK_BYTES};
    own->context.uc_link = &host.scheduler;
    own->is_done = 0;
    own->barrier = 0;
    makecontext(&own->context, run_thread, 0);
}

static void run_together(void) {
    for (int thread = 0; thread < host.threads; thread++) start(&host.coroutines[thread]);
    for (int left = host.threads; left;)
        for (THREAD = host.threads; THREAD--;) {
            Coroutine *own = &host.coroutines[THREAD];
            if (own->is_done || (own->barrier && own->barrier->rounds == own->round)) continue;
            swapcontext(&host.scheduler, &own->context);
            left -= own->is_done;
        }
}

// Threads that never work together need no coroutines, which are slow.
static void run_grid(void (*body)(const void *), const void *arguments, int blocks, int threads, int together) {
    host.body = body;
    host.arguments = arguments;
    host.threads = threads;
    host.coroutines = malloc(together * threads * sizeof(Coroutine));
    for (BLOCK = blocks; BLOCK--;)
        if (together) run_together();
        else for (THREAD = threads; THREAD--;) body(arguments);
    free(host.coroutines);
}
