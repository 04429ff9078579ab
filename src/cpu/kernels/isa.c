/* The table of instruction sets, and the choice among them at run time.
 *
 * A set is a folder beside this file (templates/types.h says what it defines), a row here, and a
 * line of compiler flags in CMakeLists.txt. This file is compiled without those flags, so any CPU
 * can run its checks. */
#include <string.h>

#include "base/error.h"
#include "cpu/kernels/kernels.h"
#include "os/once.h"

static bool always(void)
{
    return true;
}

/* A row is X(name, usable), and rows go from the slowest set to the fastest. */
#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void)
{
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

/* Not every compiler's __builtin_cpu_supports knows AVX-VNNI. */
static bool has_avxvnni(void)
{
    unsigned a, b, c, d;
    return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1U << 4;
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

#define INSTRUCTION_SETS    \
    X(portable, always)     \
    X(avx2, has_avx2)       \
    X(avxvnni, has_avxvnni) \
    X(avx512, has_avx512)
#elif defined(__aarch64__)
#include "os/cpu_features.h"

static bool has_dotprod(void)
{
    return lnx_has_cpu_features(HWCAP_ASIMDDP, 0);
}

static bool has_i8mm(void)
{
    return lnx_has_cpu_features(HWCAP_ASIMDDP, HWCAP2_I8MM);
}

#define INSTRUCTION_SETS    \
    X(portable, always)     \
    X(neon, always)         \
    X(dotprod, has_dotprod) \
    X(i8mm, has_i8mm)
#else
#define INSTRUCTION_SETS X(portable, always)
#endif

#define X(name, usable) extern const lnx_kernels lnx_##name##_kernels;
INSTRUCTION_SETS
#undef X

#define X(name, usable) {usable, &lnx_##name##_kernels},
static const struct {
    bool (*usable)(void);
    const lnx_kernels *kernels;
} sets[] = {INSTRUCTION_SETS};

static lnx_kernels completed[LNX_COUNT_OF(sets)];

/* Gives each set the fields that it leaves empty, from the row above. Each field is one word. */
static void complete_tables(void)
{
    uintptr_t fields[sizeof(lnx_kernels) / sizeof(uintptr_t)] = {0}, own[LNX_COUNT_OF(fields)];
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++) {
        memcpy(own, sets[i].kernels, sizeof own);
        for (size_t field = 0; field < LNX_COUNT_OF(fields); field++)
            fields[field] = own[field] ? own[field] : fields[field];
        memcpy(&completed[i], fields, sizeof fields);
    }
}

static const lnx_kernels *kernels_of(size_t set)
{
    static lnx_once once = LNX_ONCE_INIT;
    lnx_call_once(&once, complete_tables);
    return &completed[set];
}

const lnx_kernels *lnx_usable_kernels(size_t index)
{
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++)
        if (sets[i].usable() && index-- == 0)
            return kernels_of(i);
    return NULL;
}

lnx_status lnx_choose_kernels(const char *cap, const lnx_kernels **out, lnx_error *error)
{
    bool is_capped = cap && *cap;
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++) {
        if (sets[i].usable())
            *out = kernels_of(i);
        if (is_capped && strcmp(cap, sets[i].kernels->name) == 0)
            return LNX_OK;
    }
    if (!is_capped)
        return LNX_OK;
    lnx_error_set(error, "LONNX_ISA is \"%.40s\", but must be one of:", cap);
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++)
        lnx_error_append(error, " %s", sets[i].kernels->name);
    return LNX_INVALID_ARGUMENT;
}
