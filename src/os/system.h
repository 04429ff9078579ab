/* Single calls that ISO C lacks. */
#pragma once

#include "base/common.h"

int lnx_process_id(void);

/* Fills out with at most 256 random bytes. False leaves the cause in errno. */
bool lnx_get_entropy(void *out, size_t size);

/* Loads a shared library, which is never unloaded, and sets *out to its symbol of that name, or to
 * NULL if it has none. An error starts with the path. */
lnx_status lnx_load_symbol(const char *path, const char *name, void **out, lnx_error *error);

/* Seconds on a clock that never goes back. */
double lnx_now(void);

/* Suspends the calling thread, for less than a second. A signal may wake it early. */
void lnx_sleep(double seconds);
