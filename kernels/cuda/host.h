// Runs kernels on the host, for tests. A block's threads are coroutines, which take turns at each wait.
// They go backwards, as the blocks do, so that a kernel that relies on their order fails its test.

#define _XOPEN_SOURCE 700
// Its checks would refuse a jump to another stack.
#undef _FORTIFY_SOURCE
#include <math.h>
#include <setjmp.h>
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
    jmp_buf place;
    int is_done, round;
    // It waits until this has finished its round.
    const Barrier *barrier;
    char stack[STACK_BYTES];
} Coroutine;

static _Thread_local struct {
    void (*body)(const void *);
    const void *arguments;
    int block, thread, threads;
    jmp_buf scheduler;
    Coroutine *coroutines;
    Barrier of_block, of_warps[MAX_THREADS / LANES];
    float offered[2][MAX_THREADS];
} host;

// swapcontext would call the operating system each time.
static __attribute__((noinline)) void jump(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

static void meet(Barrier *barrier, int threads) {
    Coroutine *own = &host.coroutines[THREAD];
    own->barrier = barrier;
    own->round = barrier->rounds;
    if (++barrier->arrived == threads) barrier->arrived = 0, barrier->rounds++;
    else jump(own->place, host.scheduler);
}

static void wait_for_block(void) { meet(&host.of_block, host.threads); }

static float exchange(float value, int lanes_apart) {
    Barrier *barrier = &host.of_warps[THREAD / LANES];
    float *offered = host.offered[barrier->rounds % 2];
    offered[THREAD] = value;
    meet(barrier, LANES);
    return offered[THREAD ^ lanes_apart];
}

// It serves each block in turn.
static void run_thread(void) {
    for (Coroutine *own = &host.coroutines[THREAD];; own->is_done = 1) {
        jump(own->place, host.scheduler);
        host.body(host.arguments);
    }
}

static void start_thread(void) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = host.coroutines[THREAD].stack, .ss_size = STACK_BYTES};
    makecontext(&context, run_thread, 0);
    if (!_setjmp(host.scheduler)) setcontext(&context);
}

static void run_together(void) {
    for (Coroutine *own = host.coroutines; own < host.coroutines + host.threads; own++) own->is_done = 0, own->barrier = 0;
    for (int left = host.threads; left;)
        for (THREAD = host.threads; THREAD--;) {
            Coroutine *own = &host.coroutines[THREAD];
            if (own->is_done || (own->barrier && own->barrier->rounds == own->round)) continue;
            jump(host.scheduler, own->place);
            left -= own->is_done;
        }
}

// Threads that never work together need no coroutines, which are slow.
static void run_grid(void (*body)(const void *), const void *arguments, int blocks, int threads, int together) {
    host.body = body;
    host.arguments = arguments;
    host.threads = threads;
    host.coroutines = malloc(together * threads * sizeof(Coroutine));
    for (THREAD = 0; together && THREAD < threads; THREAD++) start_thread();
    for (BLOCK = blocks; BLOCK--;)
        if (together) run_together();
        else for (THREAD = threads; THREAD--;) body(arguments);
    free(host.coroutines);
}
