#include "os/cpu_features.h"

#include <sys/auxv.h>

/* HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries do not name. */
enum { DOTPROD = 1 << 20, I8MM = 1 << 13 };

bool lnx_arm_has_dotprod(void)
{
    return getauxval(AT_HWCAP) & DOTPROD;
}

bool lnx_arm_has_i8mm(void)
{
    return getauxval(AT_HWCAP2) & I8MM;
}
