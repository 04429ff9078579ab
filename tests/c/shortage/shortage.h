/* Makes allocations fail. It replaces malloc, for the C library too. Each piece of an arena also
 * counts as an allocation, since any of them may be the one that needs a new chunk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* After that many allocations one fails, and if the shortage lasts, all the later ones do. */
void start_shortage(long after, bool lasts);

/* Returns whether any has failed since the start. */
bool end_shortage(void);

/* The blocks and mappings that are not freed yet. */
long live_allocations(void);

/* ---- For the files that take over the heap ---- */

/* A sanitizer allocates before it can check anything. */
#define UNCHECKED __attribute__((no_sanitize_address))

bool allocation_fails(void);

/* These note that the memory, if there is any, is now live or no longer so, and return it. */
void *counted(void *memory);
void *uncounted(void *memory);
