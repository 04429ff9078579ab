/* Reads regular expressions in RE2's syntax. */
#pragma once

#include "base/buffer.h"
#include "ops/text/automaton.h"

/* Refuses what is invalid or too large, in a time that only depends on the source's length. */
lnx_status lnx_pattern_check(lnx_string source, lnx_error *error);

/* Compiles a pattern to an automaton, whose states live in the buffer. */
lnx_status lnx_pattern_compile(lnx_string source, lnx_buffer *memory, lnx_cancel_token *cancel,
                               lnx_automaton *automaton, lnx_error *error);
