/* Single calls that ISO C lacks. */
#pragma once

#include "base/common.h"

int lnx_process_id(void);

/* Fills out with at most 256 random bytes. False leaves the cause in errno. */
bool lnx_get_entropy(void *out, size_t size);

/* Loads a shared library, which is never unloaded, and sets *out to its symbol of that name, or to
 * NULL if it has none. Returns NULL, or the loader's message if the library cannot be loaded. */
const char *lnx_load_symbol(const char *path, const char *name, void **out);

/* The first place in text where part occurs, or NULL. The search takes linear time. */
const char *lnx_memmem(lnx_string text, lnx_string part);

/* Seconds on a clock that never goes back. */
double lnx_now(void);

/* Suspends the calling thread, for less than a second. A signal may wake it early. */
void lnx_sleep(double seconds);
