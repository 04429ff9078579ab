/* The CPU's features as Linux reports them, for processors that have no cpuid instruction. */
#pragma once

#include <stdbool.h>
#include <sys/auxv.h>

/* Whether the CPU has every feature in a mask of HWCAP_ bits and in a mask of HWCAP2_ bits. */
static inline bool lnx_has_cpu_features(unsigned long hwcap, unsigned long hwcap2)
{
    return (getauxval(AT_HWCAP) & hwcap) == hwcap && (getauxval(AT_HWCAP2) & hwcap2) == hwcap2;
}
