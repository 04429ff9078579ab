/* Picks the instruction set at run time. */
#include <string.h>

#include "base/error.h"
#include "cpu/kernels/kernels.h"

extern const lnx_kernels lnx_portable_kernels, lnx_avx2_kernels, lnx_avxvnni_kernels,
    lnx_avx512_kernels;
extern const lnx_kernels lnx_neon_kernels, lnx_dotprod_kernels;

#if defined(__x86_64__)
#include <cpuid.h>

static const char *const names[] = {"portable", "avx2", "avxvnni", "avx512"};

/* Not every compiler's __builtin_cpu_supports knows it. */
static bool has_avx_vnni(void)
{
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1U << 4;
}

static const lnx_kernels *if_usable(size_t level)
{
    if (level == 0)
        return &lnx_portable_kernels;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return NULL;
    if (level == 1)
        return &lnx_avx2_kernels;
    if (level == 2)
        return has_avx_vnni() ? &lnx_avxvnni_kernels : NULL;
    bool has_all = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    return has_all ? &lnx_avx512_kernels : NULL;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static const char *const names[] = {"portable", "neon", "dotprod"};

static const lnx_kernels *if_usable(size_t level)
{
    if (level == 2)
        return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &lnx_dotprod_kernels : NULL;
    return level ? &lnx_neon_kernels : &lnx_portable_kernels;
}
#else
static const char *const names[] = {"portable"};

static const lnx_kernels *if_usable(size_t level)
{
    return level ? NULL : &lnx_portable_kernels;
}
#endif

const lnx_kernels *lnx_usable_kernels(size_t index)
{
    for (size_t level = 0; level < LNX_COUNT_OF(names); level++)
        if (if_usable(level) && index-- == 0)
            return if_usable(level);
    return NULL;
}

lnx_status lnx_choose_kernels(const char *cap, const lnx_kernels **out, lnx_error *error)
{
    bool is_capped = cap && *cap;
    for (size_t level = 0; level < LNX_COUNT_OF(names); level++) {
        if (if_usable(level))
            *out = if_usable(level);
        if (is_capped && strcmp(cap, names[level]) == 0)
            return LNX_OK;
    }
    if (!is_capped)
        return LNX_OK;
    lnx_error_set(error, "LONNX_ISA is \"%.40s\", but must be one of:", cap);
    for (size_t level = 0; level < LNX_COUNT_OF(names); level++)
        lnx_error_append(error, " %s", names[level]);
    return LNX_INVALID_ARGUMENT;
}
