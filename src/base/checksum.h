/* The checksum of .lnx files, which also tells whether a model has changed. */
#pragma once

#include "base/common.h"

/* XXH64, for a size that is a positive multiple of 32. */
uint64_t lnx_checksum(const void *data, size_t size, uint64_t seed);
