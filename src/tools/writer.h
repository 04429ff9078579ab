/* Writes a report into memory, as text and as JSON. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "lonnx/tools.h"

typedef struct lnx_writer {
    FILE *text, *json;
    lnx_arena arena;
    bool lacks_memory;
} lnx_writer;

typedef lnx_status lnx_report_fn(lnx_writer *w, const void *argument, lnx_error *error);

/* Calls write in the C locale. Sets *out only on success. */
lnx_status lnx_write_report(lnx_report_fn *write, const void *argument, lnx_report *out,
                            lnx_error *error);

/* These escape a user's name: for a terminal, as a JSON string with its quotes, and for inside a
 * Graphviz label. Each result lasts as long as the writer. */
const char *lnx_for_text(lnx_writer *w, const char *name);
const char *lnx_for_json(lnx_writer *w, const char *name);
const char *lnx_for_dot(lnx_writer *w, const char *name);

/* Adds a member to a JSON object that has one already. NaN becomes null. */
void lnx_write_number(lnx_writer *w, const char *key, double number);

/* The ratio of two powers in dB. */
double lnx_decibels(double signal, double noise);
