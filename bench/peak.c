/* Prints the GFLOP/s that one core reaches with nothing but independent multiply-adds. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#define CHAINS 24
#elif defined(__AVX__)
#define LANES 8
#define CHAINS 12
#elif defined(__aarch64__)
#define LANES 4
#define CHAINS 24
#else
#define LANES 4
#define CHAINS 12
#endif

#define STEPS 1000000
#define ROUNDS 100

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Going through `seed` keeps the compiler from knowing or dropping the result. */
static double time_round(volatile float *seed)
{
    vector factor = (vector){0} + *seed, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor * (float)i;

    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++)
            *seed = sums[i][lane] / 2;
    return now() - start;
}

int main(void)
{
    volatile float seed = 0.5f;
    double best = time_round(&seed);
    for (int round = 1; round < ROUNDS; round++) {
        double seconds = time_round(&seed);
        best = seconds < best ? seconds : best;
    }
    printf("%.1f\n", 2.0 * LANES * CHAINS * STEPS / best * 1e-9);
    return 0;
}
