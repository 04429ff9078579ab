/* Adds operators to lonnx. A plugin is a shared library that defines lnx_plugin_v1, and calls lonnx
 * only through the table that it is given, so it links to nothing. docs/adding-an-operator.md has a
 * whole example.
 *
 * The structs that lonnx fills only ever grow at the end, so a built plugin keeps working. */
#ifndef LONNX_PLUGIN_H
#define LONNX_PLUGIN_H

#include "lonnx.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LNX_ARRAY_MAX_RANK = 12 };

/* A dense tensor in row-major order, or as much as is known of one. */
typedef struct lnx_array {
    lnx_dtype dtype; /* LNX_UNDEFINED for an input that is left out. */
    int rank;        /* The rank and each size are -1 until they are known. */
    int64_t dims[LNX_ARRAY_MAX_RANK];
    void *data; /* Aligned for the type. NULL if it is not known yet. */
} lnx_array;

/* A single number or string is a list of one. */
typedef struct lnx_attribute {
    const char *name;
    char type; /* A letter as in lnx_operator.attributes, which says which member is set. */
    size_t count;
    const float *floats;
    const int64_t *ints;
    const lnx_string *strings;
    const lnx_array *tensor;
} lnx_attribute;

/* An ONNX value in the graph that an expansion builds. It is valid until the expansion returns. */
typedef struct lnx_term lnx_term;

typedef struct lnx_host lnx_host;

/* One node, as an operator's functions see it. */
typedef struct lnx_invocation {
    const lnx_host *host;
    void *user; /* The user pointer of the lnx_operator. */
    int opset;
    size_t input_count, output_count, attribute_count;
    const lnx_attribute *attributes; /* The node's own, and the defaults of those that it lacks. */
    const lnx_array *inputs;         /* Do not write to their data. */
    lnx_array *outputs;              /* For shape and run. */
    lnx_term *const *arguments;      /* For expand: the inputs, NULL where one is left out. */
    lnx_term **results;              /* For expand to set. */
} lnx_invocation;

typedef void lnx_invocation_fn(lnx_invocation *call);

/* An operator has either expand, or shape and run. Its results must depend only on its inputs and
 * attributes, and its functions may be called from several threads at once. */
typedef struct lnx_operator {
    size_t size;        /* sizeof(lnx_operator) */
    const char *domain; /* "" for the default one. */
    const char *name;
    int first_opset, last_opset; /* Opsets of that domain. A last of 0 means no last. */
    int min_inputs, max_inputs, min_outputs, max_outputs;

    /* Such as "alpha:f=0.5 axes:I mode:s!", or NULL. The types are f, i and s for a float, an
     * integer and a string, F, I and S for lists of them, and t for a tensor. A required one ends
     * in "!", and f, i and s may have a default after "=". A final "*" admits any other attribute.
     * lonnx refuses a node that does not fit this or the counts above. */
    const char *attributes;

    /* States the meaning in standard operators, which are then optimized, and can be exported. */
    lnx_invocation_fn *expand;

    /* Sets each output's dtype, rank and dims. It is called while the model is compiled, when sizes
     * may be -1, and again before a run with new shapes, when all are known. */
    lnx_invocation_fn *shape;
    /* Fills the outputs' data. It is not called when they are all empty. */
    lnx_invocation_fn *run;
    uint32_t shape_inputs; /* A bit for each input whose data is given to shape. */

    void *user; /* It must outlive every model that uses the operator. */
} lnx_operator;

/* What a plugin adds its operators to. It is valid until the entry point returns. */
typedef struct lnx_plugin lnx_plugin;

/* The first failure is kept and reported, and later calls do nothing but return a placeholder. So
 * a plugin reads straight down, and checks nothing. Everything that is passed in is copied. */
struct lnx_host {
    size_t size; /* sizeof(lnx_host), which tells whether a later member is there. */

    void (*add_operator)(lnx_plugin *plugin, const lnx_operator *definition);

    /* The attribute of that name, or NULL if the node lacks it and it has no default. */
    const lnx_attribute *(*attribute)(const lnx_invocation *call, const char *name);
    /* Refuses the node or its inputs. lonnx says which file and node. */
    void (*fail)(lnx_invocation *call, const char *message);

    /* The rest is for expand. */

    /* Applies a standard operator as that opset defines it. A NULL input is left out. */
    void (*apply)(lnx_invocation *call, const char *name, int opset,
                  const lnx_attribute *attributes, size_t attribute_count, lnx_term *const *inputs,
                  size_t input_count, lnx_term **outputs, size_t output_count);
    lnx_term *(*constant)(lnx_invocation *call, const lnx_array *array);
    /* A constant of rank 0. */
    lnx_term *(*scalar)(lnx_invocation *call, lnx_dtype dtype, double number);
    /* Sets what is known of a value, with its data if it is a constant. */
    void (*describe)(lnx_invocation *call, const lnx_term *term, lnx_array *out);
};

typedef void lnx_plugin_fn(const lnx_host *host, lnx_plugin *plugin);

/* The entry point, which the plugin defines. */
LNX_API lnx_plugin_fn lnx_plugin_v1;

/* For a program that links to lonnx and has operators of its own: lnx_options_load_plugin, with no
 * library to load. The name stands for the plugin in messages. */
LNX_API lnx_status lnx_options_add_plugin(lnx_options *options, const char *name,
                                          lnx_plugin_fn *entry, lnx_error *error);

#ifdef __cplusplus
}
#endif

#endif
