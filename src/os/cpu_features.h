/* A processor's optional instructions. Only the system can ask an Arm processor about them. */
#pragma once

#include <stdbool.h>

bool lnx_arm_has_dotprod(void);
bool lnx_arm_has_i8mm(void);

static inline bool lnx_is_x86_without_avx512(void)
{
#ifdef __x86_64__
    return !__builtin_cpu_supports("avx512f");
#else
    return false;
#endif
}
