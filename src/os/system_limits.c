#include "os/system_limits.h"

#include <stdatomic.h>

/* Some CPUs report a cache that a cluster of cores shares, so the answer has an upper bound. */
size_t lnx_cache_bytes(void)
{
    enum { LEAST = 256 << 10, USUAL = 1 << 20, MOST = 2 << 20 };
    static atomic_size_t known; /* Asking may trap to the hypervisor. */
    if (!known) {
        const size_t bytes = lnx_reported_cache_bytes();
        known = bytes ? lnx_min(lnx_max(bytes, LEAST), MOST) : USUAL;
    }
    return known;
}
