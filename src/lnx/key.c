/* The key of a stored plan. It has its own file, since any change to the sources compiles it
 * again. */
#include "build_id.h"
#include "lnx/stored.h"

lnx_key lnx_plan_key(const lnx_kernels *kernels)
{
    lnx_key key;
    snprintf(key.text, sizeof key.text, "%s %s %s", LNX_VERSION, LNX_BUILD_ID, kernels->name);
    return key;
}
