/* Runs a kernel one thread block at a time. Each thread is a fibre, which runs until it returns or
 * waits at a barrier. Alternate blocks schedule their threads in reverse order, so that a
 * missing barrier changes the results. A barrier that a thread never reaches is reported. */
#include "cuda_runtime.h"

#include <cstring>

#include <sanitizer/asan_interface.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;
/* The size is the limit of sm_80. */
alignas(16) thread_local float shared_floats[163 * 1024 / sizeof(float)];

namespace
{
constexpr unsigned WARP_SIZE = 32;
constexpr unsigned MAX_THREADS_PER_BLOCK = 1024;

using jump_buffer = void *[5];

struct fibre {
    jump_buffer saved_state;
    bool is_started, is_running, is_waiting_for_block;
    alignas(16) char stack[128 * 1024];
} fibres[MAX_THREADS_PER_BLOCK];

struct warp {
    unsigned waiting_count, barrier_generation;
    uint32_t words[2][WARP_SIZE]; /* double-buffered: a thread can be one barrier ahead */
} warps[MAX_THREADS_PER_BLOCK / WARP_SIZE];

jump_buffer scheduler;
const std::function<void()> *kernel;
bool has_progressed;

/* swapcontext would make a system call at each barrier. */
#define SWITCHES_STACKS __attribute__((noinline, noipa, no_sanitize("address", "undefined")))

SWITCHES_STACKS void jump_to(jump_buffer target)
{
    __builtin_longjmp(target, 1);
}

SWITCHES_STACKS void yield_to_scheduler()
{
    if (!__builtin_setjmp(fibres[threadIdx.x].saved_state))
        jump_to(scheduler);
}

void run_fibre()
{
    for (;; yield_to_scheduler()) {
        (*kernel)();
        fibres[threadIdx.x].is_running = false;
        has_progressed = true;
    }
}

SWITCHES_STACKS void resume_fibre(fibre &thread)
{
    static ucontext_t start;
    if (__builtin_setjmp(scheduler))
        return;
    if (thread.is_started)
        jump_to(thread.saved_state);
    thread.is_started = true;
    getcontext(&start);
    start.uc_stack = {.ss_sp = thread.stack, .ss_flags = 0, .ss_size = sizeof thread.stack};
    makecontext(&start, run_fibre, 0);
    setcontext(&start);
}

void run_block(unsigned thread_count)
{
    for (unsigned i = 0; i < thread_count; i++)
        fibres[i].is_running = true;
    for (unsigned running_count = thread_count; running_count > 0;) {
        has_progressed = false;
        unsigned waiting_count = 0;
        for (unsigned i = 0; i < thread_count; i++) {
            threadIdx.x = blockIdx.x % 2 ? thread_count - 1 - i : i;
            fibre &thread = fibres[threadIdx.x];
            if (thread.is_running && !thread.is_waiting_for_block) {
                resume_fibre(thread);
                running_count -= !thread.is_running;
            }
            waiting_count += thread.is_waiting_for_block;
        }
        cuda_emulator::check_rule(has_progressed, "every thread reaches each barrier");
        for (unsigned i = 0; waiting_count == running_count && i < thread_count; i++)
            fibres[i].is_waiting_for_block = false;
    }
}
} // namespace

const uint32_t *cuda_emulator::exchange_in_warp(unsigned mask, uint32_t word)
{
    check_rule(mask == ~0u, "the mask of a warp operation has all 32 lanes");
    warp &current_warp = warps[threadIdx.x / WARP_SIZE];
    unsigned generation = current_warp.barrier_generation;
    current_warp.words[generation % 2][threadIdx.x % WARP_SIZE] = word;
    has_progressed = true;
    if (++current_warp.waiting_count == WARP_SIZE) {
        current_warp.waiting_count = 0;
        current_warp.barrier_generation++;
    }
    do
        yield_to_scheduler();
    while (current_warp.barrier_generation == generation);
    return current_warp.words[generation % 2];
}

void cuda_emulator::wait_for_block()
{
    fibres[threadIdx.x].is_waiting_for_block = has_progressed = true;
    yield_to_scheduler();
}

void cuda_emulator::run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread)
{
    check_rule(config.gridDim.x > 0 && config.blockDim.x <= MAX_THREADS_PER_BLOCK &&
                   config.dynamicSmemBytes <= sizeof shared_floats,
               "the grid, block and shared memory sizes are within the limits");
    kernel = &thread;
    blockDim = config.blockDim;
    gridDim = config.gridDim;
    ASAN_POISON_MEMORY_REGION(shared_floats, sizeof shared_floats);
    ASAN_UNPOISON_MEMORY_REGION(shared_floats, config.dynamicSmemBytes);
    for (blockIdx.x = 0; blockIdx.x < config.gridDim.x; blockIdx.x++) {
        memset(shared_floats, 0xff, config.dynamicSmemBytes);
        run_block(config.blockDim.x);
    }
    ASAN_UNPOISON_MEMORY_REGION(shared_floats, sizeof shared_floats);
}
