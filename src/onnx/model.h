/* An ONNX model, decoded as it stands in the file, which tensors point into where they can. */
#pragma once

#include "base/map.h"
#include "base/tensor.h"
#include "os/file.h"
#include "os/output.h"

enum { LNX_MAX_NESTING = 32 }; /* The depth of subgraphs, which bounds every recursion over them. */

typedef struct lnx_onnx_tensor {
    const char *name;
    lnx_tensor tensor; /* The data may be misaligned. */
    bool mapped;       /* The data is part of a mapped file. */
} lnx_onnx_tensor;

/* The types have the numbers of AttributeProto. */
typedef enum lnx_attribute_type {
    LNX_ATTRIBUTE_FLOAT = 1,
    LNX_ATTRIBUTE_INT = 2,
    LNX_ATTRIBUTE_STRING = 3,
    LNX_ATTRIBUTE_TENSOR = 4,
    LNX_ATTRIBUTE_GRAPH = 5,
    LNX_ATTRIBUTE_FLOATS = 6,
    LNX_ATTRIBUTE_INTS = 7,
    LNX_ATTRIBUTE_STRINGS = 8,
    LNX_ATTRIBUTE_SPARSE_TENSOR = 11, /* The reader makes it a dense tensor. */
    LNX_ATTRIBUTE_TYPE = 13
} lnx_attribute_type;

/* A single number or string is a list of one. Strings have a NUL after their last byte. */
typedef struct lnx_onnx_attribute {
    const char *name;
    lnx_attribute_type type;
    size_t count;
    const float *floats;
    const int64_t *ints;
    const lnx_string *strings;
    const lnx_onnx_tensor *tensor;
    const struct lnx_onnx_graph *graph;
    const lnx_port *declared;
    const char *reference; /* In a function, the caller's attribute that gives the value. */
    size_t decoded_bytes;  /* The memory that the value takes in the arena. */
    lnx_bytes encoded; /* In every struct, the message in the file, for the writer to copy from. */
} lnx_onnx_attribute;

/* Names are never NULL. An empty input or output name marks one that is left out. */
typedef struct lnx_onnx_node {
    const char *name, *op, *domain; /* The default domain is "". */
    const char **inputs, **outputs;
    lnx_onnx_attribute *attributes;
    size_t input_count, output_count, attribute_count;
    const char *overload; /* Which of the functions of that name is called, or NULL. */
    lnx_bytes encoded;
} lnx_onnx_node;

struct lnx_port {
    const char *name;
    lnx_tensor type; /* LNX_UNDEFINED unless it is declared. */
    const char *dim_names[LNX_MAX_RANK];
    const lnx_port *items; /* The type of a container's items. A map has key and value. */
    lnx_bytes encoded;
};

typedef struct lnx_onnx_graph {
    lnx_onnx_node *nodes;
    lnx_onnx_tensor *initializers;
    lnx_port *inputs, *outputs;
    size_t node_count, initializer_count, input_count, output_count;
    lnx_bytes encoded, name, doc;
} lnx_onnx_graph;

typedef struct lnx_onnx_opset {
    const char *domain;
    int64_t version;
} lnx_onnx_opset;

typedef struct lnx_onnx_function {
    const char *name, *domain, *overload;
    lnx_onnx_graph body; /* The body's ports have only names. */
    lnx_onnx_attribute *defaults;
    size_t default_count, decoded_bytes;
    lnx_map opsets; /* From a domain to its lnx_onnx_opset. */
} lnx_onnx_function;

static inline bool lnx_is_standard_domain(const char *domain)
{
    return !*domain || strncmp(domain, "ai.onnx.", strlen("ai.onnx.")) == 0;
}

/* The bytes that a location of external data stands for. */
typedef struct lnx_external_file {
    const char *location;
    lnx_bytes bytes;
    lnx_file *file;  /* The file that holds the bytes. */
    bool *is_loaded; /* A flag for each LNX_HUGE_PAGE bytes, or NULL if all are loaded. */
    bool is_alias;   /* Another location of the file before it in the list. */
    struct lnx_external_file *next;
} lnx_external_file;

/* Where a file's bytes and its external data come from, and who owns what is decoded. */
typedef struct lnx_onnx_source {
    const char *path; /* NULL for bytes in memory. */
    lnx_file file;
    lnx_bytes bytes;            /* The part of the file that is the model. */
    bool is_archive;            /* The file is a .lnx file, which holds all external data too. */
    const lnx_path_list *paths; /* Every file that the model needs, the latest first. */
    lnx_threads *threads;       /* The source's own pool for loading, or NULL. */
    size_t loaded;              /* The bytes that have been read, of all the files. */
    lnx_arena arena;
    lnx_map external_files, inodes; /* The lnx_external_file by location, and by lnx_file_id. */
    lnx_external_file *first_external;
    const char *anchor;   /* A path in the folder of external data, if that is not the model's. */
    lnx_map initializers; /* By name, the lnx_tensor that stands for what the file stores. */
    size_t densified;     /* The bytes that the sparse tensors have become. */
} lnx_onnx_source;

typedef struct lnx_onnx_model {
    lnx_onnx_source source;
    lnx_onnx_graph graph;
    lnx_onnx_opset *opsets;
    lnx_onnx_function *functions;
    size_t opset_count, function_count;
    int64_t ir_version;
    bool is_disposable; /* The model is compiled only once, which may destroy its tensors' data. */
} lnx_onnx_model;

/* Opens the file, and loads nothing. An open source must not move. A zeroed one can be closed. */
lnx_status lnx_onnx_source_open(lnx_onnx_source *source, const char *path, lnx_access access,
                                lnx_error *error);
void lnx_onnx_source_close(lnx_onnx_source *source);

/* Adds a path, which is not copied, to source->paths. Returns false when memory runs out. */
bool lnx_onnx_source_list(lnx_onnx_source *source, const char *path);

/* Loads part of one of the source's files, within the memory limit. visitor may be NULL. */
lnx_status lnx_onnx_source_load(lnx_onnx_source *source, const lnx_file *file, lnx_bytes part,
                                const lnx_visitor *visitor, lnx_error *error);

/* Opens a file that a tensor names as its location, which must be in the model's folder. */
lnx_status lnx_onnx_source_external(lnx_onnx_source *source, const char *location,
                                    const lnx_external_file **out, lnx_error *error);
/* Loads a range of such a file, unless that is loaded already. */
lnx_status lnx_onnx_source_load_external(lnx_onnx_source *source, const lnx_external_file *entry,
                                         size_t offset, size_t size, lnx_error *error);

/* Makes the bytes stand for that location, whose text must live as long as the source. original is
 * the entry that has them already, or NULL. Returns NULL when memory runs out. */
lnx_external_file *lnx_onnx_source_add(lnx_onnx_source *source, const char *location,
                                       lnx_bytes bytes, lnx_external_file *original);

/* Copies a name out of the file, as a C string. A NUL in it becomes U+2400, the symbol for one. */
lnx_status lnx_onnx_source_name(lnx_onnx_source *source, lnx_bytes bytes, const char **out,
                                lnx_error *error);

/* Finds a nested message, whose data is NULL if there is none. One that comes in several parts is
 * joined, which is how protobuf merges them. */
lnx_status lnx_onnx_source_message(lnx_onnx_source *source, lnx_bytes parent, uint32_t field,
                                   lnx_bytes *out, lnx_error *error);

/* Decodes model->source.bytes, which must have been loaded. */
lnx_status lnx_onnx_decode_model(lnx_onnx_model *model, lnx_error *error);
