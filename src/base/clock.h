/* The monotonic clock. */
#pragma once

#include <time.h>

static inline double tn_clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static inline double tn_now_ms(void)
{
    return tn_clock_ms(CLOCK_MONOTONIC);
}

/* Several times cheaper to read, and up to 10 ms behind. */
static inline double tn_last_tick_ms(void)
{
#ifdef CLOCK_MONOTONIC_COARSE
    return tn_clock_ms(CLOCK_MONOTONIC_COARSE);
#else
    return tn_now_ms();
#endif
}
