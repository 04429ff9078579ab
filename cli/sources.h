/* The files that a command reads, and so must not damage. */
#pragma once

#include <lonnx/lonnx.h>
#include <stdbool.h>

typedef struct cli_sources {
    const lnx_model *model;
    char *const *arguments; /* Arguments of the form [NAME=]FILE. */
    size_t argument_count;
} cli_sources;

/* Whether both paths lead to one file, by whatever spelling or link. */
bool cli_is_same_file(const char *a, const char *b);

/* The source that path leads to, or NULL. */
const char *cli_find_source(const cli_sources *sources, const char *path);

/* False, with the reason printed, if path leads to a source. */
bool cli_may_write(const cli_sources *sources, const char *path);
