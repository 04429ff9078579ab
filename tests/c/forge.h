/* Takes a compiled file apart and seals it again, as a forger would, so that changes to its plan
 * get past the checksums. */
#pragma once

#include "lnx/container.h"

/* The first section of that kind, going by the table alone. Empty if it is not within the file. */
lnx_bytes find_section(lnx_bytes file, lnx_section_kind kind);

/* Writes the file's model and plan to the path, with sound checksums and this build's key. */
void seal(lnx_bytes file, const char *path);
