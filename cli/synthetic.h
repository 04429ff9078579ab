/* Made-up inputs, for timing a model without data. */
#pragma once

#include "session.h"

#define CLI_MAX_RANK 64 /* Above the library's limit, which gives the better message. */

typedef struct cli_shape {
    const char *name; /* Has no terminating NUL. */
    size_t name_length;
    size_t rank;
    int64_t dims[CLI_MAX_RANK];
} cli_shape;

/* Reads NAME=1x3x224x224, or NAME= for a scalar. The shape points into the text. */
bool cli_parse_shape(const char *text, cli_shape *shape);

/* Makes up every input that the session lacks: seeded values in [-1, 1] for floats of 16 bits or
 * more, and zeros otherwise. An input with no given shape has size 1 in each free dimension. */
bool cli_make_up_inputs(cli_session *session, const cli_shape *shapes, size_t shape_count);
