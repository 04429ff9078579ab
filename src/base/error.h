/* Error messages. The innermost function says what is wrong, and each caller prefixes where. */
#pragma once

#include <stdarg.h>

#include "base/common.h"

/* These functions accept a NULL error, and escape control characters, which come from users' names.
 */
LNX_PRINTF(2, 3) void lnx_error_set(lnx_error *error, const char *format, ...);
LNX_PRINTF(2, 0) void lnx_error_setv(lnx_error *error, const char *format, va_list arguments);
LNX_PRINTF(2, 3) void lnx_error_append(lnx_error *error, const char *format, ...);
/* Puts "TEXT: " before the message. */
LNX_PRINTF(2, 3) void lnx_error_prefix(lnx_error *error, const char *format, ...);

/* These are macros, so that static analysis sees which status comes back. */
#define lnx_fail(error, status, ...) (lnx_error_set(error, __VA_ARGS__), (status))
#define lnx_fail_within(error, status, ...) (lnx_error_prefix(error, __VA_ARGS__), (status))
#define lnx_no_memory(error) lnx_fail(error, LNX_OUT_OF_MEMORY, "out of memory")
