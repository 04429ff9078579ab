/* Divides strings into tokens by regular expressions, whose leftmost and longest matches count. */
#pragma once

#include "ir/op.h"

/* The tokens of string i are those from starts[i] up to starts[i + 1]. They point into it. */
typedef struct lnx_tokens {
    lnx_string *list;
    size_t *starts;
    size_t count, capacity;
} lnx_tokens;

/* Applies each pattern of operand 1 to the tokens so far, which start as the strings of operand 0.
 * The kind find keeps the matches, and cut what lies between them. Either drops a token with fewer
 * characters than the attribute shortest. The lists live in the call's heap. */
lnx_status lnx_find_tokens(const lnx_call *call, lnx_tokens *tokens);
