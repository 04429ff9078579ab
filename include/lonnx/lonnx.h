/* lonnx: an ONNX compiler and inference engine.
 *
 * Open a model once, give each calling thread a context, set the inputs and run:
 *
 *     lnx_model_open("net.onnx", NULL, &model, &error);
 *     lnx_context_create(model, &context, &error);
 *     lnx_tensor_wrap(LNX_FLOAT32, 2, dims, pixels, &input, &error);
 *     lnx_context_set_input(context, "pixels", input, &error);
 *     lnx_context_run(context, &error);
 *     const float *scores = lnx_tensor_data(lnx_context_output(context, 0));
 *
 * A function that can fail returns a status and describes the failure in *error, which may be NULL.
 * A failed function sets the handle that it would have made to NULL. Every function that destroys
 * a handle accepts NULL. The library never prints, exits or aborts.
 *
 * A function that writes a file follows links, and replaces a regular file by rename, with its
 * permissions. So a failure leaves an existing file whole. A FIFO or a device is written into.
 * On Windows, paths are UTF-8. */
#ifndef LONNX_LONNX_H
#define LONNX_LONNX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Exports a function from the library or the plugin that defines it. */
#ifdef _WIN32
#define LNX_API __declspec(dllexport)
#else
#define LNX_API __attribute__((visibility("default")))
#endif

#define LNX_VERSION "0.1.0"

/* The version of the library in use, which may be newer than LNX_VERSION. */
LNX_API const char *lnx_version(void);

/* ---- Errors ---- */

typedef enum lnx_status {
    LNX_OK = 0,
    LNX_INVALID_ARGUMENT = 1, /* The caller broke a function's contract. */
    LNX_INVALID_MODEL = 2,    /* The model is damaged, or breaks the ONNX specification. */
    LNX_INVALID_INPUT = 3,    /* An input is missing or damaged, or does not suit the model. */
    LNX_UNSUPPORTED = 4,      /* The model needs something that lonnx lacks. */
    LNX_IO_ERROR = 5,
    LNX_OUT_OF_MEMORY = 6,
    LNX_INTERNAL_ERROR = 7, /* A fault in lonnx. */
    LNX_CANCELLED = 8
} lnx_status;

/* Owned by the caller, with nothing to free. The message is one line that names the file, the node
 * and the cause. Control characters from the model's names appear in it as escapes. */
typedef struct lnx_error {
    char message[4096];
} lnx_error;

/* ---- Tensors ---- */

/* Numbered as in ONNX's TensorProto.DataType. The types of 6, 4 and 2 bits are packed without
 * gaps, with the first element in the first byte's lowest bits. */
typedef enum lnx_dtype {
    LNX_UNDEFINED = 0,
    LNX_FLOAT32 = 1,
    LNX_UINT8 = 2,
    LNX_INT8 = 3,
    LNX_UINT16 = 4,
    LNX_INT16 = 5,
    LNX_INT32 = 6,
    LNX_INT64 = 7,
    LNX_STRING = 8, /* Each element is a lnx_string. */
    LNX_BOOL = 9,   /* One byte each. */
    LNX_FLOAT16 = 10,
    LNX_FLOAT64 = 11,
    LNX_UINT32 = 12,
    LNX_UINT64 = 13,
    LNX_COMPLEX64 = 14,
    LNX_COMPLEX128 = 15,
    LNX_BFLOAT16 = 16,
    LNX_FLOAT8_E4M3FN = 17,
    LNX_FLOAT8_E4M3FNUZ = 18,
    LNX_FLOAT8_E5M2 = 19,
    LNX_FLOAT8_E5M2FNUZ = 20,
    LNX_UINT4 = 21,
    LNX_INT4 = 22,
    LNX_FLOAT4_E2M1 = 23,
    LNX_FLOAT8_E8M0 = 24,
    LNX_UINT2 = 25,
    LNX_INT2 = 26,
    LNX_FLOAT6_E2M3 = 27,
    LNX_FLOAT6_E3M2 = 28,

    /* Containers are vectors whose elements are `const lnx_tensor *`, their items. Wrap, read and
     * save them as any tensor. An item's handle must live as long as its container's data. */
    LNX_SEQUENCE = 64,
    LNX_OPTIONAL = 65, /* No item, or one. */
    LNX_MAP = 66       /* Two items: a vector of keys, and a vector of their values. */
} lnx_dtype;

/* Bytes with a length, and no terminating NUL. */
typedef struct lnx_string {
    const char *data;
    size_t size;
} lnx_string;

/* A short name such as "float32", or "undefined" for a number that is no element type. */
LNX_API const char *lnx_dtype_name(lnx_dtype dtype);

/* A dense array in row-major order. */
typedef struct lnx_tensor lnx_tensor;

/* Describes the caller's memory as a tensor, without copying it. The data must be aligned for its
 * element type, and must outlive every run that reads it. */
LNX_API lnx_status lnx_tensor_wrap(lnx_dtype dtype, size_t rank, const int64_t *dims,
                                   const void *data, lnx_tensor **out, lnx_error *error);

/* Reads a NumPy .npy file, an .npz file of one array, or an ONNX TensorProto (.pb) file. They are
 * told apart by their content. */
LNX_API lnx_status lnx_tensor_load(const char *path, lnx_tensor **out, lnx_error *error);

typedef enum lnx_file_format { LNX_FORMAT_NPY = 0, LNX_FORMAT_PB = 1 } lnx_file_format;

/* Types that NumPy lacks, strings and containers need LNX_FORMAT_PB. */
LNX_API lnx_status lnx_tensor_save(const lnx_tensor *tensor, const char *path,
                                   lnx_file_format format, lnx_error *error);

/* Only for tensors from lnx_tensor_wrap, lnx_tensor_load, lnx_port_load and
 * lnx_context_take_output. */
LNX_API void lnx_tensor_destroy(lnx_tensor *tensor);

LNX_API lnx_dtype lnx_tensor_dtype(const lnx_tensor *tensor);
LNX_API size_t lnx_tensor_rank(const lnx_tensor *tensor);
LNX_API const int64_t *lnx_tensor_dims(const lnx_tensor *tensor);
LNX_API const void *lnx_tensor_data(const lnx_tensor *tensor);
LNX_API size_t lnx_tensor_count(const lnx_tensor *tensor); /* Elements. */
LNX_API size_t lnx_tensor_bytes(const lnx_tensor *tensor);

/* One element, by its row-major index, as a double. NaN for strings, complex numbers and an index
 * out of range. */
LNX_API double lnx_tensor_number(const lnx_tensor *tensor, size_t index);

/* ---- Options ---- */

typedef struct lnx_options lnx_options;

LNX_API lnx_status lnx_options_create(lnx_options **out, lnx_error *error);
LNX_API void lnx_options_destroy(lnx_options *options);

/* The threads that work on one run, the caller's included. The default, 0, means the cores that
 * the process may use, going by its affinity mask and its cgroup's CPU quota. */
LNX_API void lnx_options_set_threads(lnx_options *options, size_t threads);

/* Nonzero runs the model as it is written, on the plain reference evaluator, with no fusion and no
 * vector kernel. That is slow, and meant for checking a result. */
LNX_API void lnx_options_set_reference(lnx_options *options, int reference);

/* Nonzero maps a model's files in place of reading them, so that processes share a compiled file's
 * weights, and what is not used takes no memory. Writing into a file while it is mapped can then
 * change results or crash the process. A compiled file is mapped until its model is closed. */
LNX_API void lnx_options_set_mapping(lnx_options *options, int maps);

typedef enum lnx_limit {
    /* The bytes that reading and compiling a model may hold at once, and that each of its contexts
     * may. What is read from the model's files must fit within it too, but is not added to the
     * rest. Mapped files and the caller's tensors do not count. By default it is nine tenths of the
     * machine's memory, or of the cgroup's if that is less. Beyond it, LNX_OUT_OF_MEMORY. */
    LNX_LIMIT_MEMORY = 0,
    /* The seconds that one run may take. By default there is no limit. Beyond it, LNX_CANCELLED. */
    LNX_LIMIT_TIME = 1,
    /* The nodes that calls of the model's functions may expand to. By default 500,000. */
    LNX_LIMIT_EXPANSION = 2,
    /* The work on constants that is done while compiling, in elements and multiply-adds. What is
     * beyond it is done in each run. By default 2^27, and 64 for each byte of the model. */
    LNX_LIMIT_FOLDING = 3
} lnx_limit;

/* 0 restores the default, and INFINITY lifts the limit. */
LNX_API lnx_status lnx_options_set_limit(lnx_options *options, lnx_limit limit, double value,
                                         lnx_error *error);

/* Names a tensor of the main graph, which may be an inner one. Once any is named, a model that is
 * opened with these options has those outputs, in that order, in place of its own. */
LNX_API lnx_status lnx_options_add_output(lnx_options *options, const char *name, lnx_error *error);

/* A dimension has a name, such as "batch", or a denotation, such as "DATA_BATCH", or both. */
typedef enum lnx_dim_label { LNX_DIM_NAME = 0, LNX_DIM_DENOTATION = 1 } lnx_dim_label;

/* Fixes the size of the inputs' dimensions with that label, for a model that is opened with these
 * options. A denotation matches in any case. Opening fails if the size is fixed otherwise. */
LNX_API lnx_status lnx_options_fix_dim(lnx_options *options, lnx_dim_label label, const char *text,
                                       int64_t size, lnx_error *error);

/* These three give a model that is opened with these options its weights from elsewhere: a tensor
 * for any initializer of that name, which must have its type and shape; the bytes of the file that
 * external data names as that location; and the folder of the other such files, which a model in
 * memory needs. The data is not copied, and must stay as it is until the model is closed. */
LNX_API lnx_status lnx_options_set_initializer(lnx_options *options, const char *name,
                                               const lnx_tensor *tensor, lnx_error *error);
LNX_API lnx_status lnx_options_add_external_file(lnx_options *options, const char *location,
                                                 const void *bytes, size_t size, lnx_error *error);
LNX_API lnx_status lnx_options_set_external_folder(lnx_options *options, const char *path,
                                                   lnx_error *error);

/* Makes the numbers of random operators that have no seed follow from this one. */
LNX_API void lnx_options_set_seed(lnx_options *options, uint64_t seed);

/* Makes the first output keep only the last index of its last axis but one. The product that makes
 * it then computes no other row, so a language model gives the logits of its last token alone. */
LNX_API void lnx_options_set_last_row(lnx_options *options, int last_row);

/* Loads a plugin, a shared library that adds operators, for all that is done with these options.
 * That runs its code, and it stays loaded until the process ends. No model can ask for one. It may
 * override built-in operators, but not another plugin's. plugin.h says how to write one. */
LNX_API lnx_status lnx_options_load_plugin(lnx_options *options, const char *path,
                                           lnx_error *error);

/* ---- Operators and conversion ---- */

/* Its strings live as long as the options. Later releases may add fields at the end. */
typedef struct lnx_operator_info {
    const char *domain; /* "" for the default one. */
    const char *name;
    int first_opset, last_opset;                          /* INT_MAX where there is no last. */
    int min_inputs, max_inputs, min_outputs, max_outputs; /* INT_MAX where there is no maximum. */
    const char *attributes;                               /* Declared as in plugin.h. */
    const char *plugin;  /* The name of the plugin that adds it, or NULL. */
    const char *refusal; /* Why it cannot be run although it is known, or NULL. */
    int is_standard;     /* ONNX defines it, and it is built in. */
    int is_exportable;
} lnx_operator_info;

typedef void lnx_operator_fn(void *user, const lnx_operator_info *info);

/* Calls visit for each operator and opset range, by domain, name and opset. options may be NULL. */
LNX_API lnx_status lnx_list_operators(const lnx_options *options, lnx_operator_fn *visit,
                                      void *user, lnx_error *error);

/* reason may be NULL. The strings come from the model as they are, with any control characters. */
typedef void lnx_unsupported_fn(void *user, const char *domain, const char *name, int opset,
                                size_t node_count, const char *reason);

/* Calls report for each operator of an ONNX file that cannot be run, and then fails with
 * LNX_UNSUPPORTED. If there is none, checks every node's attributes, types and shapes. It neither
 * compiles nor runs the model. options and report may be NULL. */
LNX_API lnx_status lnx_check(const char *path, const lnx_options *options,
                             lnx_unsupported_fn *report, void *user, lnx_error *error);

typedef void lnx_warning_fn(void *user, const char *message);

/* Writes an ONNX file again with only standard operators, raising its opset if they need that.
 * It keeps the inputs' and outputs' names and sizes, and the metadata. Above 2 GB, the weights go
 * to OUT_PATH.data, or to OUT_PATH.1.data if the model reads that. It refuses to write to a file
 * that it reads. warn is told where an operator's rounding has no exact equivalent. options and
 * warn may be NULL. */
LNX_API lnx_status lnx_export(const char *path, const char *out_path, const lnx_options *options,
                              lnx_warning_fn *warn, void *user, lnx_error *error);

/* ---- Models ---- */

/* A compiled model. It never changes, so threads may share it. */
typedef struct lnx_model lnx_model;

/* Reads and compiles an ONNX file, or reads a compiled file. options may be NULL. Neither they nor
 * the files are needed afterwards, and a file that is written to meanwhile gives LNX_IO_ERROR. The
 * environment variable LONNX_ISA caps the instruction set; docs/architecture.md has the names. */
LNX_API lnx_status lnx_model_open(const char *path, const lnx_options *options, lnx_model **out,
                                  lnx_error *error);

/* Like lnx_model_open, for a model in memory, whose external data the options supply. The bytes are
 * not needed afterwards, so a model that has overridable initializers keeps a copy of them. */
LNX_API lnx_status lnx_model_open_memory(const void *bytes, size_t size, const lnx_options *options,
                                         lnx_model **out, lnx_error *error);

/* Like lnx_model_open_memory, but it keeps no copy. The bytes must stay as they are until the
 * model, and any that is reopened from it, is closed. */
LNX_API lnx_status lnx_model_open_borrowed(const void *bytes, size_t size,
                                           const lnx_options *options, lnx_model **out,
                                           lnx_error *error);

/* These two read the model's files or bytes again, and fail if they have changed or were not kept.
 * The first opens the same model with other options. The second hashes the contents, external data
 * included, so that another process can tell whether it has the same model. */
LNX_API lnx_status lnx_model_reopen(const lnx_model *model, const lnx_options *options,
                                    lnx_model **out, lnx_error *error);
LNX_API lnx_status lnx_model_checksum(const lnx_model *model, uint64_t *out, lnx_error *error);

/* Reads the model's files or bytes again, and writes it as an ONNX file that needs neither them nor
 * the weights in its options. Above 2 GB, the weights go to PATH.data. Of the files that it reads,
 * only the model's own may be the path, and that is left as it is. */
LNX_API lnx_status lnx_model_save(const lnx_model *model, const char *path, lnx_error *error);

/* Writes a compiled (.lnx) file, which every function that takes a model takes too. It holds the
 * whole model, and a plan that this build runs on this instruction set without compiling. It
 * refuses to write to a file that it reads, but a compiled file may replace itself. options may be
 * NULL, and their outputs, dimensions, weights and seed are ignored. */
LNX_API lnx_status lnx_compile_file(const char *path, const char *out_path,
                                    const lnx_options *options, lnx_error *error);

/* If the model is from a compiled file and had to be compiled again, why, in words for people.
 * Else NULL. */
LNX_API const char *lnx_model_recompiled(const lnx_model *model);

/* The paths of the files that a model was opened from: its own, its plugins' and those of its
 * external data. An index out of range gives NULL, as any does for a model from memory. */
LNX_API const char *lnx_model_file(const lnx_model *model, size_t index);

/* Destroy the model's contexts first. */
LNX_API void lnx_model_close(lnx_model *model);

/* The instruction set of the model's kernels, named as in LONNX_ISA. */
LNX_API const char *lnx_model_isa(const lnx_model *model);
LNX_API size_t lnx_model_threads(const lnx_model *model);

/* It lives as long as the model. No string is NULL. Later releases may add fields at the end. */
typedef struct lnx_metadata {
    const char *producer, *domain, *description, *graph_name, *graph_description;
    int64_t version;
    size_t count; /* The number of the model's own keys and values. */
    const char *const *keys, *const *values;
} lnx_metadata;

LNX_API const lnx_metadata *lnx_model_metadata(const lnx_model *model);

/* A model's input or output. It lives as long as the model. */
typedef struct lnx_port lnx_port;

/* The inputs are the graph's inputs that have no initializer. An index out of range gives NULL. */
LNX_API size_t lnx_model_input_count(const lnx_model *model);
LNX_API const lnx_port *lnx_model_input(const lnx_model *model, size_t index);
LNX_API size_t lnx_model_output_count(const lnx_model *model);
LNX_API const lnx_port *lnx_model_output(const lnx_model *model, size_t index);

/* The graph's inputs that have an initializer, from IR version 4 on. That is their default, and is
 * compiled as a constant. The other ports describe a run with the defaults. */
LNX_API size_t lnx_model_overridable_count(const lnx_model *model);
LNX_API const lnx_port *lnx_model_overridable(const lnx_model *model, size_t index);

/* The input or overridable initializer whose name a .pb file holds. NULL for any other file. */
LNX_API const lnx_port *lnx_model_input_named_in(const lnx_model *model, const char *path);

LNX_API const char *lnx_port_name(const lnx_port *port);
LNX_API lnx_dtype lnx_port_dtype(const lnx_port *port);
/* -1 if the rank is not fixed. */
LNX_API int lnx_port_rank(const lnx_port *port);
/* -1 if the size is not fixed. */
LNX_API int64_t lnx_port_dim(const lnx_port *port, size_t axis);
/* The name of a size that is not fixed, such as "batch", or NULL. If an output declares a number
 * that does not follow from the graph, which a run need not give, the name is its digits. */
LNX_API const char *lnx_port_dim_name(const lnx_port *port, size_t axis);
/* Describes a container's items, at index 0, or a map's keys and values, at 0 and 1. Else NULL. */
LNX_API const lnx_port *lnx_port_item(const lnx_port *port, size_t index);

/* Whether a file is an .npz file with an array of the port's name. */
LNX_API int lnx_port_is_in(const lnx_port *port, const char *path);

/* lnx_tensor_load, but of an .npz file it reads the array of the port's name, and for a container
 * it reads a SequenceProto, OptionalProto or MapProto. */
LNX_API lnx_status lnx_port_load(const lnx_port *port, const char *path, lnx_tensor **out,
                                 lnx_error *error);

/* The steps of a run, in order. Those of a branch or a loop's body follow the step that runs them.
 * The strings are for people and may change between releases: the kernel, such as "qconv.gemm" or
 * "erf.reference", and the ONNX nodes whose work the step does, the main one first. An index out
 * of range gives NULL. */
LNX_API size_t lnx_model_step_count(const lnx_model *model);
LNX_API const char *lnx_model_step_kernel(const lnx_model *model, size_t index);
LNX_API const char *lnx_model_step_source(const lnx_model *model, size_t index);

/* ---- Running ---- */

/* The inputs, working memory and outputs of one caller. Use it from one thread at a time. */
typedef struct lnx_context lnx_context;

LNX_API lnx_status lnx_context_create(const lnx_model *model, lnx_context **out, lnx_error *error);
LNX_API void lnx_context_destroy(lnx_context *context);

/* Checks the tensor's type and shape against the model's, and keeps it as that input for all later
 * runs. The data is not copied, and must stay valid; the handle of a wrapped tensor need not.
 * NULL unsets the input, which gives an overridable initializer its default again.
 *
 * Two kinds of input make the next run compile a variant of the model, from the model's files or
 * bytes: an overridable initializer, and a scalar that comes as [1] or [1,1] if an output inherits
 * those axes. The model keeps its last four variants for all its contexts. Where
 * lnx_model_open_memory has kept no bytes, no output inherits axes. */
LNX_API lnx_status lnx_context_set_input(lnx_context *context, const char *name,
                                         const lnx_tensor *tensor, lnx_error *error);

/* Makes later runs put an output in the caller's buffer, or in the context's again for NULL. The
 * buffer must be aligned for the element type, and overlap no other output. A run fails if its
 * output needs more bytes, and any failed run may leave the buffer half written. Strings and
 * containers stay in the context.
 *
 * The buffer may be an input's too. That input is then a state slot in the caller's memory: a cache
 * of a fixed shape is written in place, and any other value is replaced when the run ends. */
LNX_API lnx_status lnx_context_set_output(lnx_context *context, size_t index, void *buffer,
                                          size_t bytes, lnx_error *error);

/* Like lnx_context_set_output, for a caller who can only guess the size: an output that does not
 * fit, or cannot be put in a buffer, stays in the context. The output's data tells which it was.
 * The buffer must overlap no input. */
LNX_API void lnx_context_offer_output(lnx_context *context, size_t index, void *buffer,
                                      size_t bytes);

/* Makes later runs compute only the outputs with these indices, or all of them again if count is 0.
 * Every input must still be set. The first run with a set of outputs makes a plan for it, which
 * shares the model's weights. The model keeps its last 16 such plans for all its contexts. */
LNX_API lnx_status lnx_context_select_outputs(lnx_context *context, const size_t *indices,
                                              size_t count, lnx_error *error);

/* Computes the outputs. With the shapes and the outputs of the run before, it allocates nothing,
 * except on the reference evaluator. The context stays usable after a failure. */
LNX_API lnx_status lnx_context_run(lnx_context *context, lnx_error *error);

/* While this is nonzero, a run fails with LNX_CANCELLED, even in the middle of a long step.
 * Unlike the context's other functions, it may be called during a run, from any thread or from a
 * signal handler. Set it back to 0 to run again. */
LNX_API void lnx_context_set_cancelled(lnx_context *context, int cancelled);

/* An output of the last run, or NULL if that failed, did not select it or has no such index. The
 * context owns it, and its next run replaces it. It may be set as an input of that run all the
 * same. */
LNX_API const lnx_tensor *lnx_context_output(const lnx_context *context, size_t index);

/* Hands an output of the last run to the caller, as a tensor whose data may be written, and which
 * outlives the context. lnx_context_output then gives NULL for it. A large output is not copied,
 * and once it is destroyed, on any thread, a later run of the context uses its memory again. */
LNX_API lnx_status lnx_context_take_output(lnx_context *context, size_t index, lnx_tensor **out,
                                           lnx_error *error);

/* Gives the context's working memory back to the system. That ends the outputs that it still owns,
 * so none may remain an input. State slots and all settings are kept. */
LNX_API void lnx_context_shrink(lnx_context *context);

/* Makes a state slot of an input and an output: after each run that succeeds, the input has the
 * output's value. The context holds that value, and extends a key-value cache in place. A run that
 * fails leaves every slot as it was. A slot cannot hold strings or containers.
 *
 * The input is unset. lnx_context_set_input now copies its tensor into the slot, which is also how
 * to reset it. The output is always computed, takes no buffer, and is NULL in lnx_context_output.
 * If it is a constant of rank 4 with a batch of 0, the slot keeps its value, since that is what a
 * merged decoder gives for a cache that it only reads. */
LNX_API lnx_status lnx_context_add_state(lnx_context *context, const char *input, size_t output,
                                         lnx_error *error);

/* Keeps only the first length indices of one axis of a slot. */
LNX_API lnx_status lnx_context_rewind_state(lnx_context *context, const char *input, size_t axis,
                                            size_t length, lnx_error *error);

/* Gives a slot's value, which lasts until the slot is next set, rewound or run, and cannot be
 * another input of that run. A cache with room to grow is copied for this, and again by the run. */
LNX_API lnx_status lnx_context_state(lnx_context *context, const char *input,
                                     const lnx_tensor **out, lnx_error *error);

/* The model whose steps the last run took, and to which the indices below refer: the context's, or
 * a variant of it, which is only to be described, and only until the next run. */
LNX_API const lnx_model *lnx_context_model(const lnx_context *context);

/* Nonzero makes later runs time each step, and restarts the totals. */
LNX_API void lnx_context_set_profiling(lnx_context *context, int enabled);
/* The total time of one step, without its inner steps, since profiling was enabled. */
LNX_API double lnx_context_step_seconds(const lnx_context *context, size_t index);
/* The multiply-adds of a step's matrix products and convolutions in the last run, or 0. */
LNX_API double lnx_context_step_multiply_adds(const lnx_context *context, size_t index);
/* Why a step was slower in the last run than it might be, in words for people, or NULL. */
LNX_API const char *lnx_context_step_warning(const lnx_context *context, size_t index);

#ifdef __cplusplus
}
#endif

#endif
