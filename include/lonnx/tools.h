/* Tools that show what a model does. Each takes a model's path, and options that may be NULL. */
#ifndef LONNX_TOOLS_H
#define LONNX_TOOLS_H

#include <stdio.h>

#include "lonnx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One report as text and as JSON, in C strings that the caller frees with free(). After a failure
 * both are NULL. The text is for people, and later releases may change it, and may add keys to the
 * JSON. Names are escaped as by lnx_write_escaped. */
typedef struct lnx_report {
    char *text, *json;
} lnx_report;

/* Only the summary has JSON. The other views leave it empty. */
typedef enum lnx_view {
    LNX_VIEW_SUMMARY = 0,
    LNX_VIEW_IMPORTED_IR = 1,
    LNX_VIEW_OPTIMIZED_IR = 2,
    LNX_VIEW_IMPORTED_DOT = 3, /* For Graphviz. */
    LNX_VIEW_OPTIMIZED_DOT = 4
} lnx_view;

typedef struct lnx_input_shape {
    const char *name;
    size_t rank;
    const int64_t *dims;
} lnx_input_shape;

/* Describes a model without running it. The shapes fix sizes that its inputs leave free. Where none
 * is given, the summary counts multiply-adds with 1 for each free size. */
LNX_API lnx_status lnx_inspect(const char *path, const lnx_options *options, lnx_view view,
                               const lnx_input_shape *shapes, size_t shape_count, lnx_report *out,
                               lnx_error *error);

/* Called as each stage starts. A nonzero result ends the work with LNX_CANCELLED. */
typedef int lnx_progress_fn(void *user, const char *stage);

/* Compares a model, layer by layer, with its quantized form at other_path. If that is NULL, it
 * compares the reference evaluator with the optimized run. There is a tensor for each of the first
 * model's inputs, in order. progress may be NULL. */
LNX_API lnx_status lnx_diff(const char *path, const char *other_path, const lnx_options *options,
                            const lnx_tensor *const *inputs, size_t input_count,
                            lnx_progress_fn *progress, void *user, lnx_report *out,
                            lnx_error *error);

/* ---- For reports of your own ---- */

typedef enum lnx_syntax {
    LNX_SYNTAX_TERMINAL = 0,
    LNX_SYNTAX_JSON = 1, /* JSON and DOT text goes between a string's quotes. */
    LNX_SYNTAX_DOT = 2
} lnx_syntax;

/* Writes any bytes, such as a name from a model, as valid UTF-8 that is only text in that syntax.
 * A byte that is not UTF-8 reads as \xff does, and so does a control character, except in JSON. */
LNX_API void lnx_write_escaped(FILE *stream, const char *text, size_t size, lnx_syntax syntax);

/* Writes a file in the way that the top of lonnx.h describes. */
LNX_API lnx_status lnx_write_file(const char *path, const void *data, size_t size,
                                  lnx_error *error);

#ifdef __cplusplus
}
#endif

#endif
