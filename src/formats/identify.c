#include "formats/identify.h"

#include <string.h>

#include "base/error.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

enum { HEAD = 512, ANYWHERE = -1, FIRST_WORD = -2 };

#define AGAIN "download it again"
#define EXPORT "export the model to ONNX first"
#define UNPACK "unpack it first"

/* The first that matches counts. A negative offset is for text: its first word, or any place. */
static const struct signature {
    int offset;
    const char *bytes;
    lnx_file_kind kind;
} signatures[] = {
    {FIRST_WORD,
     "version https://git-lfs",
     {"a Git LFS pointer", "run `git lfs pull` to fetch it", true}},
    {FIRST_WORD,
     "# xet version",
     {"a Xet pointer", "fetch it with Git Xet or `hf download`", true}},
    {FIRST_WORD,
     "outs:",
     {"a DVC pointer", "run `dvc pull`, and open the file that it fetches", true}},
    {ANYWHERE, "/annex/objects/", {"a git-annex pointer", "run `git annex get` to fetch it", true}},
    {ANYWHERE,
     "ir_version",
     {"ONNX as text", "save it in the binary format, with onnx.save", false}},
    {ANYWHERE, "<net ", {"an OpenVINO model", EXPORT, false}},
    {FIRST_WORD, "<", {"a web page (HTML or XML)", AGAIN ", from the link to the raw file", true}},
    {FIRST_WORD, "{", {"JSON text, such as a server's error", "read it, and " AGAIN, true}},
    {ANYWHERE, "", {"a text file, such as a server's error", "read it, and " AGAIN, true}},
    {0,
     "PK\3\4",
     {"a zip archive, such as a PyTorch checkpoint, a Keras model or an .npz file",
      "unpack it, or " EXPORT, false}},
    {0, "\x1F\x8B", {"a gzip archive", UNPACK, true}},
    {0, "BZh", {"a bzip2 archive", UNPACK, true}},
    {0,
     "\xFD"
     "7zXZ",
     {"an xz archive", UNPACK, true}},
    {0, "\x28\xB5\x2F\xFD", {"a zstd archive", UNPACK, true}},
    {0, "7z\xBC\xAF", {"a 7-Zip archive", UNPACK, true}},
    {257, "ustar", {"a tar archive", UNPACK, true}},
    {0, "GGUF", {"a GGUF file, for llama.cpp", EXPORT, false}},
    {0, "\x89HDF", {"an HDF5 file, such as a Keras model", EXPORT, false}},
    {0, "\x93NUMPY", {"a NumPy array", "name the model first, and then its inputs", false}},
    {0, "\x89LNX", {"a compiled model", AGAIN ", since its header is damaged", false}},
    {4, "TFL3", {"a TensorFlow Lite model", EXPORT, false}},
    {4,
     "ORTM",
     {"a model in onnxruntime's .ort format", "use the .onnx file that it was made from", false}},
    {8, "{\"", {"a safetensors file, which holds only weights", EXPORT, false}},
    {0, "\x80\2", {"a Python pickle, such as a PyTorch checkpoint", EXPORT, false}},
    {0, "\x80\3", {"a Python pickle, such as a PyTorch checkpoint", EXPORT, false}},
    {0, "\x80\4", {"a Python pickle, such as a PyTorch checkpoint", EXPORT, false}},
    {0, "\x80\5", {"a Python pickle, such as a PyTorch checkpoint", EXPORT, false}},
    {0, "\xFF\xFE", {"UTF-16 text, as PowerShell's > writes it", AGAIN, true}},
};

static const lnx_file_kind
    empty = {"an empty file", AGAIN, true},
    zeros = {"a file of zero bytes, as an unfinished download leaves", AGAIN, true},
    model = {"an ONNX model", "", false},
    tensor = {"a TensorProto", "name the model first, and then its inputs", false},
    bare_graph = {"a bare GraphProto", "wrap it with onnx.helper.make_model", false},
    other_graph = {"another kind of protobuf, such as a TensorFlow GraphDef or SavedModel", EXPORT,
                   false};

/* A file's outermost fields, if it is read as protobuf. */
typedef struct outline {
    uint32_t numbers, messages; /* Sets of the fields that hold a number, and that hold bytes. */
    bool is_saved_model;        /* Where a model names its producer, it holds a message. */
    lnx_wire_fault fault;
    size_t sound_size;
} outline;

static outline outline_of(lnx_bytes file)
{
    outline o = {0};
    lnx_wire wire = {.rest = file};
    while (lnx_wire_next(&wire)) {
        if (wire.field < 32)
            *(wire.type == LNX_WIRE_BYTES ? &o.messages : &o.numbers) |= FIELD(wire.field);
        o.is_saved_model |=
            wire.field == MODEL_PRODUCER && wire.bytes.size && wire.bytes.data[0] == '\n';
        o.sound_size += wire.whole.size;
    }
    o.fault = wire.fault;
    return o;
}

static bool suits_model(const outline *o)
{
    return !(o->messages & FIELD(MODEL_IR_VERSION)) &&
           !(o->numbers & (FIELD(MODEL_PRODUCER) | FIELD(MODEL_GRAPH) | FIELD(MODEL_OPSET_IMPORT) |
                           FIELD(MODEL_FUNCTIONS)));
}

static bool is_model(const outline *o)
{
    return !o->fault && suits_model(o) && o->messages & FIELD(MODEL_GRAPH);
}

static const lnx_file_kind *kind_of_protobuf(const outline *o)
{
    if (o->fault)
        return NULL;
    if (is_model(o))
        return &model;
    if (o->numbers & FIELD(TENSOR_DATA_TYPE))
        return &tensor;
    if (o->messages & FIELD(GRAPH_NODE))
        return o->messages & FIELD(GRAPH_OUTPUT) ? &bare_graph : &other_graph;
    return o->is_saved_model ? &other_graph : NULL;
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
    const char *word = head + strspn(head, "\xEF\xBB\xBF \t\n\r"); /* With the byte order mark. */
    for (const struct signature *s = signatures; s < signatures + LNX_COUNT_OF(signatures); s++) {
        const char *at = s->offset == ANYWHERE     ? strstr(head, s->bytes)
                         : s->offset == FIRST_WORD ? word
                                                   : head + s->offset;
        if (at && is_text == (s->offset < 0) && strncmp(at, s->bytes, strlen(s->bytes)) == 0)
            return &s->kind;
    }
    outline o = outline_of(file);
    return kind_of_protobuf(&o);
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
    outline o = outline_of(file);
    if (is_model(&o))
        return LNX_OK;
    /* Every writer begins with the IR version, and what follows may look like anything. */
    bool begins_well = file.size && file.data[0] == MODEL_IR_VERSION << 3 && suits_model(&o);
    if (begins_well && o.fault == LNX_WIRE_TRUNCATED)
        return refuse(
            "the file is truncated: it ends in the middle of a field, after %zu bytes: " AGAIN,
            file.size);
    const lnx_file_kind *kind = lnx_identify(file);
    if (kind)
        return refuse("not an ONNX model but %s: %s", kind->name, kind->advice);
    if (!begins_well)
        return refuse("not an ONNX model, or a corrupt one: check where the file came from");
    if (!o.fault)
        return refuse("the model has no graph: if the file is truncated, " AGAIN);
    if (is_zeros(file.data + o.sound_size, lnx_min(file.size - o.sound_size, HEAD)))
        return refuse("the file is incomplete or corrupt: it has zeros at byte %zu, as an "
                      "unfinished download does: " AGAIN,
                      o.sound_size);
    return refuse("the file is corrupt: it is not valid protobuf from byte %zu on: " AGAIN,
                  o.sound_size);
}
