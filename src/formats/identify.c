#include "formats/identify.h"

#include "base/error.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

enum { HEAD = 512 }; /* The bytes that are searched for a signature: one header of a tar archive. */
enum { ANYWHERE = -1, FIRST_WORD = -2 };

#define AGAIN "download it again"
#define EXPORT "export the model to ONNX first"
#define NAME_MODEL "name the model first, and then its inputs"
#define PICKLE "a Python pickle, such as a PyTorch checkpoint"

/* The first signature that matches counts. In a binary file the bytes stand at the offset. In a
 * text file they are the first word, or stand anywhere. */
static const struct signature {
    int offset;
    const char *bytes;
    lnx_file_kind kind;
} signatures[] = {
    {FIRST_WORD,
     "version https://git-lfs",
     {"a Git LFS pointer", "run `git lfs pull` to fetch it", true}},
    {ANYWHERE, "/annex/objects/", {"a git-annex pointer", "run `git annex get` to fetch it", true}},
    {ANYWHERE,
     "ir_version",
     {"ONNX as text", "save it in the binary format, with onnx.save", false}},
    {FIRST_WORD, "<", {"a web page (HTML or XML)", AGAIN ", from the link to the raw file", true}},
    {FIRST_WORD, "{", {"JSON text, such as a server's error", "read it, and " AGAIN, true}},
    {ANYWHERE, "", {"a text file, such as a server's error", "read it, and " AGAIN, true}},
    {0,
     "PK\3\4",
     {"a zip archive, such as a PyTorch checkpoint, a Keras model or an .npz file",
      "unpack it, or " EXPORT, false}},
    {0, "\x1F\x8B", {"a gzip archive", "unpack it first", true}},
    {257, "ustar", {"a tar archive", "unpack it first", true}},
    {0, "GGUF", {"a GGUF file, for llama.cpp", EXPORT, false}},
    {0, "\x89HDF", {"an HDF5 file, such as a Keras model", EXPORT, false}},
    {0, "\x93NUMPY", {"a NumPy array", NAME_MODEL, false}},
    {0, "\x89LNX", {"a compiled model", AGAIN ", since its header is damaged", false}},
    {4, "TFL3", {"a TensorFlow Lite model", EXPORT, false}},
    {4,
     "ORTM",
     {"a model in onnxruntime's .ort format", "use the .onnx file that it was made from", false}},
    {8, "{\"", {"a safetensors file, which holds only weights", EXPORT, false}},
    {0, "\x80\2", {PICKLE, EXPORT, false}},
    {0, "\x80\3", {PICKLE, EXPORT, false}},
    {0, "\x80\4", {PICKLE, EXPORT, false}},
    {0, "\x80\5", {PICKLE, EXPORT, false}},
};

static const lnx_file_kind
    empty = {"an empty file", AGAIN, true},
    zeros = {"a file of zero bytes, as an unfinished download leaves", AGAIN, true},
    model = {"an ONNX model", "", false}, tensor = {"a TensorProto", NAME_MODEL, false},
    other_graph = {"another kind of protobuf, such as a TensorFlow GraphDef or SavedModel", EXPORT,
                   false};

/* A file's outermost fields, if it is read as protobuf. */
typedef struct field_summary {
    uint32_t numbers, messages; /* Sets of the fields that hold a number, and that hold bytes. */
    bool is_saved_model;        /* The producer's field holds a message, as TensorFlow's does. */
    lnx_wire_fault fault;
    size_t valid_size; /* The bytes before the fault. */
} field_summary;

static field_summary summarize_fields(lnx_bytes file)
{
    field_summary fields = {0};
    lnx_wire wire = {.rest = file};
    while (lnx_wire_next(&wire)) {
        if (wire.field < 32)
            *(wire.type == LNX_WIRE_BYTES ? &fields.messages : &fields.numbers) |=
                FIELD(wire.field);
        fields.is_saved_model |=
            wire.field == MODEL_PRODUCER && wire.bytes.size && wire.bytes.data[0] == '\n';
        fields.valid_size += wire.whole.size;
    }
    fields.fault = wire.fault;
    return fields;
}

static bool suits_model(const field_summary *fields)
{
    return !(fields->messages & FIELD(MODEL_IR_VERSION)) &&
           !(fields->numbers & (FIELD(MODEL_PRODUCER) | FIELD(MODEL_GRAPH) |
                                FIELD(MODEL_OPSET_IMPORT) | FIELD(MODEL_FUNCTIONS)));
}

static bool is_model(const field_summary *fields)
{
    return !fields->fault && suits_model(fields) && fields->messages & FIELD(MODEL_GRAPH);
}

static const lnx_file_kind *kind_of_protobuf(const field_summary *fields)
{
    if (fields->fault)
        return NULL;
    if (is_model(fields))
        return &model;
    if (fields->numbers & FIELD(TENSOR_DATA_TYPE))
        return &tensor;
    return fields->messages & FIELD(GRAPH_NODE) || fields->is_saved_model ? &other_graph : NULL;
}

static bool is_zeros(const uint8_t *data, size_t size)
{
    return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

const lnx_file_kind *lnx_identify(lnx_bytes file)
{
    if (file.size == 0)
        return &empty;
    size_t size = lnx_min(file.size, HEAD);
    if (is_zeros(file.data, size))
        return &zeros;
    char head[HEAD + 1] = {0};
    memcpy(head, file.data, size);
    bool is_text = true;
    for (size_t i = 0; i < size; i++)
        is_text &= file.data[i] >= ' ' || (head[i] && strchr("\t\n\r", head[i]));
    const char *word =
        head + strspn(head, "\xEF\xBB\xBF \t\n\r"); /* Skips a byte order mark too. */
    for (const struct signature *s = signatures; s < signatures + LNX_COUNT_OF(signatures); s++) {
        const char *at = s->offset == ANYWHERE     ? strstr(head, s->bytes)
                         : s->offset == FIRST_WORD ? word
                                                   : head + s->offset;
        if (at && is_text == (s->offset < 0) && strncmp(at, s->bytes, strlen(s->bytes)) == 0)
            return &s->kind;
    }
    field_summary fields = summarize_fields(file);
    return kind_of_protobuf(&fields);
}

bool lnx_is_lfs_pointer(lnx_bytes file)
{
    return file.size < HEAD && lnx_identify(file) == &signatures[0].kind;
}

bool lnx_explain_input_file(lnx_bytes file, lnx_error *error)
{
    const lnx_file_kind *kind = lnx_identify(file);
    if (!kind || kind == &tensor)
        return false;
    lnx_error_set(error, "not a .npy or .pb input but %s: %s", kind->name,
                  kind->is_stand_in ? kind->advice : "save each input with numpy.save");
    return true;
}

#define refuse(...) lnx_fail(error, LNX_INVALID_MODEL, __VA_ARGS__)

lnx_status lnx_check_model_file(lnx_bytes file, lnx_error *error)
{
    field_summary fields = summarize_fields(file);
    if (is_model(&fields))
        return LNX_OK;
    /* Every writer begins with the IR version, and what follows may look like anything. */
    bool begins_well = file.size && file.data[0] == MODEL_IR_VERSION << 3 && suits_model(&fields);
    if (begins_well && fields.fault == LNX_WIRE_TRUNCATED)
        return refuse(
            "the file is truncated: it ends in the middle of a field, after %zu bytes: " AGAIN,
            file.size);
    const lnx_file_kind *kind = lnx_identify(file);
    if (kind)
        return refuse("not an ONNX model but %s: %s", kind->name, kind->advice);
    if (!begins_well)
        return refuse("not an ONNX model, or a corrupt one: check where the file came from");
    if (!fields.fault)
        return refuse("the model has no graph: if the file is truncated, " AGAIN);
    if (is_zeros(file.data + fields.valid_size, lnx_min(file.size - fields.valid_size, HEAD)))
        return refuse("the file is incomplete or corrupt: it has zeros at byte %zu, as an "
                      "unfinished download does: " AGAIN,
                      fields.valid_size);
    return refuse("the file is corrupt: it is not valid protobuf from byte %zu on: " AGAIN,
                  fields.valid_size);
}
