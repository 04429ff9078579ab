/* Shows AddressSanitizer the bounds of memory that does not come straight from malloc. In other
 * builds it does nothing. */
#pragma once

#ifdef LNX_SANITIZED
#include <sanitizer/asan_interface.h>
#define LNX_POISON(start, bytes) ASAN_POISON_MEMORY_REGION(start, bytes)
#define LNX_UNPOISON(start, bytes) ASAN_UNPOISON_MEMORY_REGION(start, bytes)
enum { LNX_REDZONE_BYTES = 1 };
#else
#define LNX_POISON(start, bytes) ((void)(start), (void)(bytes))
#define LNX_UNPOISON(start, bytes) ((void)(start), (void)(bytes))
enum { LNX_REDZONE_BYTES = 0 };
#endif
