/* The table of instruction sets, and the choice among them at run time.
 *
 * A set is a folder beside this file (templates/types.h says what it defines), a check here, and a
 * line of compiler flags in CMakeLists.txt. This file is compiled without those flags, so any CPU
 * can run its checks. */
#include <string.h>

#include "base/error.h"
#include "cpu/kernels/kernels.h"
#include "instruction_sets.h"
#include "os/once.h"

/* A build may leave out a set, and so not use its check. */
#define CHECK_FOR(name) __attribute__((unused)) static bool has_##name(void)

CHECK_FOR(portable)
{
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>

CHECK_FOR(avx2)
{
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

/* Not every compiler's __builtin_cpu_supports knows AVX-VNNI. */
CHECK_FOR(avxvnni)
{
    unsigned a, b, c, d;
    return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1U << 4;
}

CHECK_FOR(avx512)
{
    return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}
#elif defined(__aarch64__)
#include "os/cpu_features.h"

CHECK_FOR(neon)
{
    return true;
}

CHECK_FOR(dotprod)
{
    return lnx_arm_has_dotprod();
}

CHECK_FOR(i8mm)
{
    return has_dotprod() && lnx_arm_has_i8mm();
}
#endif

/* The build lists its sets as X(name), from the slowest to the fastest. */
#define X(name) extern const lnx_kernels lnx_##name##_kernels;
INSTRUCTION_SETS
#undef X

#define X(name) {has_##name, &lnx_##name##_kernels},
static const struct {
    bool (*check)(void);
    const lnx_kernels *kernels;
} sets[] = {INSTRUCTION_SETS};

static lnx_kernels completed[LNX_COUNT_OF(sets)];
static bool is_usable[LNX_COUNT_OF(sets)]; /* Kept, since cpuid is slow in a virtual machine. */

/* Gives each set the fields that it leaves empty, from the set before. Each field is one word. */
static void complete_tables(void)
{
    uintptr_t fields[sizeof(lnx_kernels) / sizeof(uintptr_t)] = {0}, own[LNX_COUNT_OF(fields)];
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++) {
        memcpy(own, sets[i].kernels, sizeof own);
        for (size_t field = 0; field < LNX_COUNT_OF(fields); field++)
            fields[field] = own[field] ? own[field] : fields[field];
        memcpy(&completed[i], fields, sizeof fields);
        is_usable[i] = sets[i].check();
    }
}

/* NULL if the CPU lacks the set. */
static const lnx_kernels *kernels_of(size_t set)
{
    static lnx_once once = LNX_ONCE_INIT;
    lnx_call_once(&once, complete_tables);
    return is_usable[set] ? &completed[set] : NULL;
}

const lnx_kernels *lnx_usable_kernels(size_t index)
{
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++)
        if (kernels_of(i) && index-- == 0)
            return kernels_of(i);
    return NULL;
}

lnx_status lnx_choose_kernels(const char *cap, const lnx_kernels **out, lnx_error *error)
{
    bool is_capped = cap && *cap;
    for (size_t i = 0; i < LNX_COUNT_OF(sets); i++) {
        if (kernels_of(i))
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
