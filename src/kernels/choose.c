/* Picks the instruction set at run time. */
#include <string.h>

#include "base/error.h"
#include "kernels/kernels.h"

extern const lnx_kernels lnx_portable_kernels, lnx_avx2_kernels, lnx_avx512_kernels;

/* From the plainest up. A name from another architecture is known, and leaves the portable set. */
static const char *const names[] = {"portable", "avx2", "avx512"};

static const lnx_kernels *if_usable(size_t level)
{
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (level == 1 && has_avx2)
        return &lnx_avx2_kernels;
    if (level == 2 && has_avx2 && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vnni"))
        return &lnx_avx512_kernels;
#endif
    return level == 0 ? &lnx_portable_kernels : NULL;
}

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
