/* Choosing an instruction set at run time, and finding a family's kernels for it.
 *
 * A family's header declares a struct of function pointers and names its tables:
 *     TN_DECLARE_KERNELS(tn_pool_kernels, tn_pool_kernels_for)
 * Its file in simd/, compiled once for each set, defines them:
 *     const tn_pool_kernels TN_ISA(tn_pool_kernels_for) = {...};
 * A step calls tn_pool_kernels_for(tn_choose_isa()) when it is made, and keeps the pointer. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Of two sets that a processor supports, the later is the faster. */
typedef enum tn_isa {
    TN_ISA_PORTABLE,
    TN_ISA_NEON,
    TN_ISA_AVX2,
    TN_ISA_AVX512,
    TN_ISA_COUNT
} tn_isa;

/* Whether this build has its kernels and this processor can run them. */
bool tn_isa_is_usable(tn_isa isa);
/* The usable set that the environment variable TENON_ISA names, or else the fastest. */
tn_isa tn_choose_isa(void);
/* Fails if TENON_ISA is set and names no usable set. */
tn_status tn_check_isa_setting(tn_error *err);
const char *tn_isa_name(tn_isa isa);

#ifdef __aarch64__
#define TN_IF_NEON(table) (&(table))
#else
#define TN_IF_NEON(table) NULL
#endif

#ifdef __x86_64__
#define TN_IF_AVX2(table) (&(table))
#else
#define TN_IF_AVX2(table) NULL
#endif

#if defined(__x86_64__) && !defined(TN_WITHOUT_AVX512)
#define TN_IF_AVX512(table) (&(table))
#else
#define TN_IF_AVX512(table) NULL
#endif

/* Declares `const type *name(tn_isa isa)`, for a usable set. */
#define TN_DECLARE_KERNELS(type, name)                                                             \
    extern const type name##_portable, name##_neon, name##_avx2, name##_avx512;                    \
    static inline const type *name(tn_isa isa)                                                     \
    {                                                                                              \
        const type *const tables[] = {&name##_portable, TN_IF_NEON(name##_neon),                   \
                                      TN_IF_AVX2(name##_avx2), TN_IF_AVX512(name##_avx512)};       \
        return tables[isa];                                                                        \
    }
