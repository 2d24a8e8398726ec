/* A preloaded library that measures the CPU time that only one thread can spend. After each line of
 * the log it prints "cpu SERIAL TOTAL", both in seconds since the process started.
 *
 * Serial time is that of the main thread outside an OpenMP team or as the executor's coordinator,
 * and that of any thread in a `critical` or `ordered` section. It needs GCC's libgomp. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static atomic_llong exclusive_nanoseconds;
static thread_local long long team_nanoseconds, section_start;
static thread_local bool is_in_team;

static long long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

/* Returns the start time, or -1 if the team does not count as parallel. The executor's team alone
 * is larger than PROFILED_THREAD_COUNT. */
static long long begin_team(unsigned thread_count)
{
    if (is_in_team || thread_count == 1 ||
        thread_count > (unsigned)atoi(getenv("PROFILED_THREAD_COUNT")))
        return -1;
    is_in_team = true;
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void end_team(long long start)
{
    if (start < 0)
        return;
    is_in_team = false;
    team_nanoseconds += read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned thread_count, unsigned flags)
{
    const long long start = begin_team(thread_count);
    NEXT(GOMP_parallel)(body, data, thread_count, flags);
    end_team(start);
}

/* GCC starts a dynamic loop of constant bounds with this instead. */
void GOMP_parallel_loop_nonmonotonic_dynamic(void (*body)(void *), void *data,
                                             unsigned thread_count, long first, long end, long step,
                                             long chunk_size, unsigned flags)
{
    const long long start = begin_team(thread_count);
    NEXT(GOMP_parallel_loop_nonmonotonic_dynamic)(body, data, thread_count, first, end, step,
                                                  chunk_size, flags);
    end_team(start);
}

static void end_section()
{
    if (is_in_team || gettid() != getpid())
        exclusive_nanoseconds += read_clock(CLOCK_THREAD_CPUTIME_ID) - section_start;
}

void GOMP_critical_name_start(void **lock)
{
    NEXT(GOMP_critical_name_start)(lock);
    section_start = read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void GOMP_critical_name_end(void **lock)
{
    end_section();
    NEXT(GOMP_critical_name_end)(lock);
}

void GOMP_ordered_start()
{
    NEXT(GOMP_ordered_start)();
    section_start = read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void GOMP_ordered_end()
{
    end_section();
    NEXT(GOMP_ordered_end)();
}

/* A line that a team logs is skipped, because the main thread's share is not yet known. */
int fflush(FILE *stream)
{
    if (stream == stdout && gettid() == getpid() && !is_in_team)
        printf("cpu %.6f %.6f\n",
               1e-9 * (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - team_nanoseconds +
                               exclusive_nanoseconds),
               1e-9 * (double)read_clock(CLOCK_PROCESS_CPUTIME_ID));
    return NEXT(fflush)(stream);
}
