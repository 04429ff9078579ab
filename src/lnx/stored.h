/* The disposable part of a .lnx file. Only the build that wrote it reads it, so it may change
 * freely. The plan section is a series of 64-bit words, and of bytes whose size is known:
 *
 *     plan      count, constant...; graph; count of overridables; port...; metadata
 *     constant  type; whether it has data, or the text of a string
 *     graph     count of values; count, type of each input that is no capture...; count, node...;
 *               count, operand...
 *     node      operator, attrs, origin, sources; count, operand...; count of results; each
 *               region's graph, or for fail each result's type; packed offset and size; executor
 *     port      name, type, each dimension's name
 *
 * Constants' data and packed bytes follow each other in sections of their own, aligned. Types that
 * can be inferred are not stored, and so cannot be false. */
#pragma once

#include "cpu/kernels/kernels.h"
#include "lnx/container.h"
#include "runtime/plan.h"

/* An operand is 0 if it is left out, and else twice its number plus one of these. */
enum { LNX_STORED_VARIABLE = 1, LNX_STORED_CONSTANT = 2 };

typedef struct lnx_stored {
    lnx_module *module;
    lnx_plan *plan;
    lnx_port *inputs, *outputs; /* As many ports as the graph has inputs and outputs. */
    lnx_metadata *metadata;
    const lnx_kernels *kernels;
    size_t overridable_count; /* The overridable initializers, whose ports follow the inputs'. */
} lnx_stored;

/* A key names the build and the instruction set that a plan is for. */
typedef struct lnx_key {
    char text[128];
} lnx_key;

lnx_key lnx_plan_key(const lnx_kernels *kernels);

/* Whether the graph has only what a reader can check. */
bool lnx_can_store(const lnx_graph *graph);

enum { LNX_PLAN_SECTIONS = 4 };
lnx_sections_fn lnx_write_plan; /* Takes an lnx_stored as its argument. */

/* The constants and packed bytes are aligned, and must outlive the plan. */
typedef struct lnx_plan_bytes {
    lnx_bytes plan, constants, packed;
} lnx_plan_bytes;

/* Fills an empty module and plan, which need freeing after a failure too, and the ports and
 * metadata. Whatever the bytes are, a plan that it accepts is safe to run. */
lnx_status lnx_read_plan(lnx_stored *stored, lnx_plan_bytes bytes, lnx_error *error);

/* Reads the plan of a compiled file, which then points into the source's file or into the copies.
 * A plan that is absent, foreign or unsound is no failure: the empty obstacle gets the reason. */
lnx_status lnx_load_plan(lnx_stored *stored, lnx_onnx_source *source, lnx_buffer copies[2],
                         lnx_error *obstacle, lnx_error *error);
