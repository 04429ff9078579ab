/* Searching for one string in another. */
#pragma once

#include "base/common.h"

/* The first place in text where part, which is not empty, occurs, or NULL. The search takes linear
 * time, which not every system's memmem does, and needs no memory. */
const char *lnx_memmem(lnx_string text, lnx_string part);
