/* Asks the processor and the environment which instruction set to use. */
#include "kernels/isa.h"

#include <stdlib.h>
#include <string.h>

const char *tn_isa_name(tn_isa isa)
{
    static const char *const names[TN_ISA_COUNT] = {"portable", "neon", "avx2", "avx512"};
    return names[isa];
}

bool tn_isa_is_usable(tn_isa isa)
{
#ifdef __aarch64__
    if (isa == TN_ISA_NEON)
        return true;
#endif
#ifdef __x86_64__
    if (isa == TN_ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#if defined(TN_EMULATE_AVX512)
    if (isa == TN_ISA_AVX512)
        return true;
#elif !defined(TN_WITHOUT_AVX512)
    if (isa == TN_ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
#endif
    return isa == TN_ISA_PORTABLE;
}

tn_isa tn_choose_isa(void)
{
    const char *wanted = getenv("TENON_ISA");
    tn_isa fastest = TN_ISA_PORTABLE;
    for (tn_isa isa = 0; isa < TN_ISA_COUNT; isa++) {
        if (!tn_isa_is_usable(isa))
            continue;
        if (wanted && strcmp(wanted, tn_isa_name(isa)) == 0)
            return isa;
        fastest = isa;
    }
    return fastest;
}

tn_status tn_check_isa_setting(tn_error *err)
{
    const char *wanted = getenv("TENON_ISA"), *chosen = tn_isa_name(tn_choose_isa());
    if (!wanted || !*wanted || strcmp(wanted, chosen) == 0)
        return TN_OK;
    return tn_fail(err, TN_UNSUPPORTED,
                   "TENON_ISA is '%s', which this build cannot run on this processor; unset it to "
                   "use '%s', or set it to 'portable'",
                   wanted, chosen);
}
