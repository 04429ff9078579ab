/* Makes allocations fail. It replaces malloc, for the C library too. Each piece of an arena also
 * counts as an allocation, since any of them may be the one that needs a new chunk. */
#pragma once

#include <stdbool.h>

/* After that many allocations one fails, and if the shortage lasts, all the later ones do. */
void start_shortage(long after, bool lasts);

/* Returns whether any has failed since the start. */
bool end_shortage(void);

/* The blocks and mappings that are not freed yet. */
long live_allocations(void);
