/* What sysctl tells about the machine. */
#include <sys/sysctl.h>

#include "os/cpu_features.h"
#include "os/system_limits.h"

/* Gives 0 for a name that the system does not know. A value of 32 bits fills the low half. */
static size_t number_named(const char *name)
{
    uint64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

bool lnx_arm_has_dotprod(void)
{
    return number_named("hw.optional.arm.FEAT_DotProd");
}

bool lnx_arm_has_i8mm(void)
{
    return number_named("hw.optional.arm.FEAT_I8MM");
}

size_t lnx_allowed_cores(void)
{
    return lnx_max(number_named("hw.activecpu"), 1);
}

size_t lnx_allowed_memory(void)
{
    const size_t bytes = number_named("hw.memsize");
    return bytes ? bytes : SIZE_MAX;
}

size_t lnx_reported_cache_bytes(void)
{
    return number_named("hw.l2cachesize");
}
