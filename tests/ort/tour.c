/* ort_tour LIBRARY PART: prints what one part of onnxruntime's C API gives on the models in the
 * working folder. The output must be the same for onnxruntime's library and for lonnx's. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ort/api.h"
#include "os/native_threads.h"
#include "os/pages.h"
#include "os/system.h"

/* NOLINTBEGIN(*-macro-parentheses) */
static const struct table {
#define STATUS(name, ...) OrtStatus *(*name)(__VA_ARGS__);
#define SERVED(type, name, ...) type (*name)(__VA_ARGS__);
#define IGNORED(name) void (*name)(void);
#define MISSING(name) OrtStatus *(*name)(void);
#define ZERO(name) void (*name)(void *);
#include "ort/slots.h"
} * api;
/* NOLINTEND(*-macro-parentheses) */

#define LIST(type, ...) ((type[]){__VA_ARGS__})
#define NAMES(...) LIST(const char *, __VA_ARGS__)
#define PATH(text) ((const ORTCHAR_T *)(sizeof(ORTCHAR_T) > 1 ? (const void *)L##text : (text)))
#define DO(call) require(api->call, #call)
#define TRY(call) report(api->call, #call)

static OrtEnv *env;
static OrtAllocator *allocator;
static OrtMemoryInfo *cpu;
static OrtSessionOptions *options;

static void require(OrtStatus *status, const char *call)
{
    if (!status)
        return;
    fprintf(stderr, "%s: %s\n", call, api->GetErrorMessage(status));
    exit(1);
}

static void report(OrtStatus *status, const char *call)
{
    printf("%s gives %d\n", call, status ? (int)api->GetErrorCode(status) : 0);
    api->ReleaseStatus(status);
}

/* ---- Printing ---- */

static void show_text(char *text)
{
    printf("'%s'\n", text ? text : "(none)");
    if (text)
        DO(AllocatorFree(allocator, text));
}

static void show_shape(const OrtTensorTypeAndShapeInfo *info)
{
    int type;
    size_t rank;
    int64_t dims[8];
    const char *names[8];
    DO(GetTensorElementType(info, &type));
    DO(GetDimensionsCount(info, &rank));
    DO(GetDimensions(info, dims, rank));
    DO(GetSymbolicDimensions(info, names, rank));
    printf("type %d [", type);
    for (size_t axis = 0; axis < rank; axis++)
        printf(" %" PRId64 "%s", dims[axis], names[axis]);
    printf(" ] ");
}

/* Releases the description. */
static void show_type(OrtTypeInfo *info)
{
    ONNXType kind;
    const OrtTypeInfo *cast;
    OrtTypeInfo *item = NULL;
    DO(GetOnnxTypeFromTypeInfo(info, &kind));
    printf("kind %d ", kind);
    if (kind == ONNX_TYPE_TENSOR) {
        DO(CastTypeInfoToTensorInfo(info, &cast));
        show_shape(cast);
    } else if (kind == ONNX_TYPE_SEQUENCE) {
        DO(CastTypeInfoToSequenceTypeInfo(info, &cast));
        DO(GetSequenceElementType(cast, &item));
    } else if (kind == ONNX_TYPE_MAP) {
        int key;
        DO(CastTypeInfoToMapTypeInfo(info, &cast));
        DO(GetMapKeyType(cast, &key));
        printf("key %d ", key);
        DO(GetMapValueType(cast, &item));
    } else {
        DO(CastTypeInfoToOptionalTypeInfo(info, &cast));
        DO(GetOptionalContainedTypeInfo(cast, &item));
    }
    api->ReleaseTypeInfo(info);
    if (item)
        show_type(item);
}

static void show_elements(OrtValue *value)
{
    OrtTensorTypeAndShapeInfo *info;
    int type;
    size_t count, offsets[16], length = 0;
    char text[256];
    void *data;
    DO(GetTensorTypeAndShape(value, &info));
    DO(GetTensorElementType(info, &type));
    DO(GetTensorShapeElementCount(info, &count));
    api->ReleaseTensorTypeAndShapeInfo(info);
    if (type == LNX_STRING) {
        DO(GetStringTensorDataLength(value, &length));
        DO(GetStringTensorContent(value, text, length, offsets, count));
        for (size_t i = 0; i < count; i++)
            printf(" '%.*s'", (int)((i + 1 < count ? offsets[i + 1] : length) - offsets[i]),
                   text + offsets[i]);
        return;
    }
    DO(GetTensorMutableData(value, &data));
    for (size_t i = 0; i < count; i++)
        printf(" %.4g", type == LNX_INT64 ? (double)((int64_t *)data)[i] : ((float *)data)[i]);
}

/* Releases the value. */
static void show(OrtValue *value)
{
    int exists, is_tensor = 0;
    size_t count = 0;
    OrtTypeInfo *info;
    DO(HasValue(value, &exists));
    if (exists) {
        DO(GetTypeInfo(value, &info));
        show_type(info);
        DO(IsTensor(value, &is_tensor));
    }
    if (is_tensor)
        show_elements(value);
    else if (exists)
        DO(GetValueCount(value, &count));
    printf(exists ? "\n" : "nothing\n");
    for (int i = 0; i < (int)count; i++) {
        OrtValue *item;
        DO(GetValue(value, i, allocator, &item));
        show(item);
    }
    api->ReleaseValue(value);
}

#define SHOW_PORTS(Kind, session)                                     \
    do {                                                              \
        size_t count;                                                 \
        DO(SessionGet##Kind##Count(session, &count));                 \
        for (size_t i = 0; i < count; i++) {                          \
            char *name;                                               \
            OrtTypeInfo *info;                                        \
            DO(SessionGet##Kind##Name(session, i, allocator, &name)); \
            DO(SessionGet##Kind##TypeInfo(session, i, &info));        \
            show_type(info);                                          \
            show_text(name);                                          \
        }                                                             \
    } while (0)

/* ---- Running ---- */

static OrtSession *open_session(const ORTCHAR_T *path)
{
    OrtSession *session;
    DO(CreateSession(env, path, options, &session));
    SHOW_PORTS(Input, session);
    SHOW_PORTS(OverridableInitializer, session);
    SHOW_PORTS(Output, session);
    return session;
}

static OrtValue *wrap(void *data, lnx_dtype type, size_t rank, const int64_t *dims)
{
    OrtValue *value;
    DO(CreateTensorWithDataAsOrtValue(cpu, data, 1 << 30, dims, rank, type, &value));
    return value;
}

static OrtValue *rows(float *data, int64_t count)
{
    return wrap(data, LNX_FLOAT32, 2, LIST(int64_t, count, 2));
}

static OrtValue *words(const char *const *texts, int64_t count)
{
    OrtValue *value;
    DO(CreateTensorAsOrtValue(allocator, &count, 1, LNX_STRING, &value));
    DO(FillStringTensor(value, texts, (size_t)count));
    return value;
}

/* Gives y for x, which may be NULL and is released. */
static OrtValue *apply(OrtSession *session, OrtValue *x)
{
    OrtValue *y = NULL;
    DO(Run(session, NULL, NAMES("x"), (const OrtValue **)&x, x != NULL, NAMES("y"), 1, &y));
    api->ReleaseValue(x);
    return y;
}

/* The output is shown after its session is gone. */
static void apply_once(const ORTCHAR_T *path, OrtValue *x)
{
    OrtSession *session = open_session(path);
    OrtValue *y = apply(session, x);
    api->ReleaseSession(session);
    show(y);
}

static size_t read_file(const char *path, char *bytes, size_t room)
{
    FILE *file = fopen(path, "rb");
    const size_t size = fread(bytes, 1, room, file);
    fclose(file);
    return size;
}

static float numbers[] = {1, 2, 3, 4, 5, 6};

static void tour_metadata(void)
{
    OrtSession *session = open_session(PATH("plain.onnx"));
    OrtModelMetadata *metadata;
    char *text, **keys;
    int64_t number;
    DO(SessionGetModelMetadata(session, &metadata));
    TRY(SessionGetInputName(session, 1, allocator, &text));
    api->ReleaseSession(session);
    OrtStatus *(*getters[])(const OrtModelMetadata *, OrtAllocator *, char **) = {
        api->ModelMetadataGetProducerName, api->ModelMetadataGetGraphName,
        api->ModelMetadataGetDomain, api->ModelMetadataGetDescription,
        api->ModelMetadataGetGraphDescription};
    for (size_t i = 0; i < sizeof getters / sizeof *getters; i++) {
        require(getters[i](metadata, allocator, &text), "a getter");
        show_text(text);
    }
    DO(ModelMetadataGetVersion(metadata, &number));
    printf("version %" PRId64 "\n", number);
    DO(ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &keys, &number));
    for (int64_t i = 0; i <= number; i++) {
        DO(ModelMetadataLookupCustomMetadataMap(metadata, allocator,
                                                i < number ? keys[i] : "absent", &text));
        show_text(text);
        show_text(i < number ? keys[i] : NULL);
    }
    DO(AllocatorFree(allocator, keys));
    api->ReleaseModelMetadata(metadata);
    api->ReleaseSession(open_session(PATH("types.onnx")));
    api->ReleaseSession(open_session(PATH("declared.onnx")));
}

static void tour_runs(void)
{
    OrtSession *session = open_session(PATH("plain.onnx"));
    float target[6] = {0};
    OrtValue *x = rows(numbers, 3), *w = wrap(numbers + 4, LNX_FLOAT32, 1, LIST(int64_t, 2));
    OrtValue *outputs[] = {NULL, rows(target, 3)};
    DO(Run(session, NULL, NAMES("w", "x"), LIST(const OrtValue *, w, x), 2, NAMES("z", "y"), 2,
           outputs));
    printf("in place %g\n", target[5]);
    show(outputs[0]);
    show(apply(session, rows(numbers, 1)));
    show(apply(session, rows(NULL, 0)));
    show(outputs[1]);

    const OrtValue *const *given = LIST(const OrtValue *, x, w);
    OrtValue *y = NULL, *small = rows(target, 1),
             *flat = wrap(target, LNX_FLOAT32, 1, LIST(int64_t, 6));
    OrtValue *integers = wrap(target, LNX_INT32, 2, LIST(int64_t, 3, 2));
    TRY(Run(session, NULL, NAMES("v"), given, 1, NAMES("y"), 1, &y));
    TRY(Run(session, NULL, NAMES("x"), given, 1, NAMES("v"), 1, &y));
    TRY(Run(session, NULL, NAMES("x"), given, 1, NAMES("y"), 0, &y));
    TRY(Run(session, NULL, NAMES("x"), given + 1, 1, NAMES("y"), 1, &y));
    TRY(Run(session, NULL, NAMES("w"), given + 1, 1, NAMES("y"), 1, &y));
    TRY(Run(session, NULL, NAMES("x"), LIST(const OrtValue *, integers), 1, NAMES("y"), 1, &y));
    TRY(Run(session, NULL, NAMES("x"), given, 1, NAMES("y"), 1, &integers));
    TRY(Run(session, NULL, NAMES("x"), given, 1, NAMES("y"), 1, &flat));
    TRY(Run(session, NULL, NAMES("x"), given, 1, NAMES("y"), 1, &small));
    show(apply(session, x));
    OrtValue *unused[] = {w, small, flat, integers};
    for (size_t i = 0; i < 4; i++)
        api->ReleaseValue(unused[i]);
    api->ReleaseSession(session);
}

static void tour_opening(void)
{
    OrtSession *session;
    char bytes[4096];
    TRY(CreateSession(env, PATH("absent.onnx"), options, &session));
    TRY(CreateSession(env, PATH("junk.onnx"), options, &session));
    TRY(CreateSession(env, PATH("wrong.onnx"), options, &session));
    TRY(CreateSessionFromArray(env, "junk", 4, NULL, &session));
    DO(AddFreeDimensionOverrideByName(options, "n", 3));
    DO(SetOptimizedModelFilePath(options, PATH("optimisé 模型.onnx")));
    apply_once(PATH("plain.onnx"), rows(numbers, 3));
    DO(SetOptimizedModelFilePath(options, PATH("")));
    DO(CreateSession(env, PATH("optimisé 模型.onnx"), NULL, &session));
    show(apply(session, rows(numbers, 3)));
    api->ReleaseSession(session);

    const size_t size = read_file("weights/external.onnx", bytes, sizeof bytes);
    OrtValue *w = wrap(numbers, LNX_FLOAT32, 1, LIST(int64_t, 2));
    for (int way = 0; way < 3; way++) {
        OrtSessionOptions *own;
        DO(CloneSessionOptions(options, &own));
        if (way == 0)
            DO(AddSessionConfigEntry(own, "session.model_external_initializers_file_folder_path",
                                     "weights"));
        if (way == 1)
            DO(AddExternalInitializers(own, NAMES("w"), LIST(const OrtValue *, w), 1));
        if (way == 2)
            DO(AddExternalInitializersFromFilesInMemory(own, LIST(const ORTCHAR_T *, PATH("w.bin")),
                                                        LIST(char *, (char *)(numbers + 2)),
                                                        LIST(size_t, 8), 1));
        DO(CreateSessionFromArray(env, bytes, size, own, &session));
        api->ReleaseSessionOptions(own);
        show(apply(session, rows(numbers, 3)));
        api->ReleaseSession(session);
    }
    api->ReleaseValue(w);
    DO(SessionOptionsSetLoadCancellationFlag(options, true));
    TRY(CreateSession(env, PATH("plain.onnx"), options, &session));
}

static void tour_values(void)
{
    OrtValue *value = words(NAMES("One", "", "Three"), 3), *items[2], *container;
    char buffer[8], *room;
    size_t offsets[3];
    void *element;
    DO(FillStringTensorElement(value, "Two", 1));
    DO(GetResizedStringTensorElementBuffer(value, 0, 2, &room));
    memcpy(room, "Hi", 2);
    TRY(FillStringTensorElement(value, "Four", 3));
    TRY(FillStringTensor(value, NAMES("One"), 1));
    TRY(GetStringTensorElement(value, 2, 2, buffer));
    TRY(GetStringTensorContent(value, buffer, sizeof buffer, offsets, 3));
    TRY(GetValueCount(value, offsets));
    apply_once(PATH("text.onnx"), value);
    TRY(CreateTensorWithDataAsOrtValue(cpu, numbers, 23, LIST(int64_t, 6), 1, LNX_FLOAT32, &value));
    TRY(CreateTensorAsOrtValue(allocator, LIST(int64_t, -1), 1, LNX_FLOAT32, &value));

    apply_once(PATH("zip.onnx"), rows(numbers, 2));
    items[0] = rows(numbers, 3);
    items[1] = rows(numbers + 2, 1);
    DO(TensorAt(items[0], LIST(int64_t, 2, 1), 2, &element));
    printf("element %g\n", *(float *)element);
    TRY(TensorAt(items[0], LIST(int64_t, 3, 1), 2, &element));
    DO(CreateValue((const OrtValue **)items, 2, ONNX_TYPE_SEQUENCE, &container));
    apply_once(PATH("sequence.onnx"), container);
    apply_once(PATH("optional.onnx"), items[0]);
    apply_once(PATH("optional.onnx"), NULL);
    api->ReleaseValue(items[1]);
    items[0] = words(NAMES("c", "a"), 2);
    items[1] = wrap(numbers, LNX_FLOAT32, 1, LIST(int64_t, 2));
    for (int turn = 0; turn < 2; turn++) {
        DO(CreateValue((const OrtValue **)items, 2, ONNX_TYPE_MAP, &container));
        if (turn)
            show(container);
        else
            apply_once(PATH("map.onnx"), container);
    }
    TRY(CreateValue((const OrtValue **)items, 2, ONNX_TYPE_SEQUENCE, &container));
    api->ReleaseValue(items[0]);
    api->ReleaseValue(items[1]);
}

static void bind(OrtIoBinding *binding, const char *input, const char *output, OrtValue *value)
{
    if (input)
        DO(BindInput(binding, input, value));
    if (output)
        DO(BindOutput(binding, output, value));
    api->ReleaseValue(value);
}

static OrtValue *first_bound(const OrtIoBinding *binding)
{
    OrtValue **values;
    size_t count;
    DO(GetBoundOutputValues(binding, allocator, &values, &count));
    OrtValue *first = values[0];
    while (--count)
        api->ReleaseValue(values[count]);
    DO(AllocatorFree(allocator, values));
    return first;
}

static void tour_binding(void)
{
    OrtSession *session = open_session(PATH("plain.onnx"));
    OrtIoBinding *binding;
    OrtRunOptions *run;
    float x[] = {1, 2, 3, 4}, y[4];
    char *names;
    size_t *lengths, count;
    DO(CreateRunOptions(&run));
    DO(CreateIoBinding(session, &binding));
    bind(binding, "x", NULL, rows(x, 2));
    DO(BindOutputToDevice(binding, "z", cpu));
    bind(binding, NULL, "y", rows(y, 2));
    DO(RunWithBinding(session, run, binding));
    OrtValue *held = first_bound(binding);
    x[3] = 40;
    DO(RunWithBinding(session, run, binding));
    show(held);
    DO(GetBoundOutputNames(binding, allocator, &names, &lengths, &count));
    printf("%g %.2s %zu %zu\n", y[3], names, lengths[1], count);
    DO(AllocatorFree(allocator, names));
    DO(AllocatorFree(allocator, lengths));
    api->ClearBoundOutputs(binding);
    bind(binding, "x", "y", rows(x, 2));
    for (int turn = 0; turn < 2; turn++)
        DO(RunWithBinding(session, run, binding));
    show(first_bound(binding));
    api->ClearBoundInputs(binding);
    TRY(RunWithBinding(session, run, binding));
    api->ReleaseIoBinding(binding);
    api->ReleaseRunOptions(run);
    api->ReleaseSession(session);
}

/* Only for lonnx's library. a and b change places, and c is the former a. */
static void tour_swapping(void)
{
    OrtSession *session;
    OrtIoBinding *binding;
    float a[] = {1, 2}, b[] = {3, 4};
    DO(CreateSession(env, PATH("swap.onnx"), options, &session));
    DO(CreateIoBinding(session, &binding));
    DO(BindOutputToDevice(binding, "c", cpu));
    bind(binding, "a", "a2", rows(a, 1));
    bind(binding, "b", "b2", rows(b, 1));
    for (int turn = 0; turn < 3; turn++) {
        DO(RunWithBinding(session, NULL, binding));
        OrtValue *c = first_bound(binding);
        printf("%g %g", a[1], b[1]);
        show_elements(c);
        printf("\n");
        api->ReleaseValue(c);
    }
    api->ReleaseIoBinding(binding);
    api->ReleaseSession(session);
}

/* ---- Memory ---- */

static void show_resident(const char *when)
{
    char text[256] = "";
    read_file("/proc/self/statm", text, sizeof text - 1);
    fprintf(stderr, "%s %lld\n", when,
            strtoll(strchr(text, ' '), NULL, 10) * (long long)lnx_page_size());
}

/* Each cache is 16 MB, of which the caller touches only a little. */
static void tour_cache(void)
{
    enum { ROWS = 1 << 18, WIDTH = 16, TOKENS = 3 };
    OrtSession *session = open_session(PATH("cache.onnx"));
    OrtIoBinding *binding;
    OrtRunOptions *run;
    float *keys = calloc(2 * ROWS * WIDTH, sizeof(float)), token[WIDTH];
    int32_t last, total;
    DO(CreateRunOptions(&run));
    DO(CreateIoBinding(session, &binding));
    DO(BindOutputToDevice(binding, "y", cpu));
    bind(binding, "x", NULL, wrap(token, LNX_FLOAT32, 3, LIST(int64_t, 1, 1, WIDTH)));
    bind(binding, "last", NULL, wrap(&last, LNX_INT32, 1, LIST(int64_t, 1)));
    bind(binding, "total", NULL, wrap(&total, LNX_INT32, 0, NULL));
    bind(binding, "k", "k2", wrap(keys, LNX_FLOAT32, 4, LIST(int64_t, 1, 1, ROWS, WIDTH)));
    bind(binding, "v", "v2",
         wrap(keys + ROWS * WIDTH, LNX_FLOAT32, 4, LIST(int64_t, 1, 1, ROWS, WIDTH)));
    show_resident("before");
    for (last = 0; last < TOKENS; last++) {
        total = last + 1;
        for (int i = 0; i < WIDTH; i++)
            token[i] = (float)((i + 5 * last) % 7) / 8;
        DO(RunWithBinding(session, run, binding));
        show(first_bound(binding));
    }
    show_resident("after");
    show(rows(keys, TOKENS * WIDTH / 2));
    api->ReleaseIoBinding(binding);
    api->ReleaseRunOptions(run);
    api->ReleaseSession(session);
    free(keys);
}

/* The model needs 32 MB for an inner tensor. */
static void tour_shrinking(void)
{
    OrtSession *session = open_session(PATH("large.onnx"));
    OrtRunOptions *run;
    OrtValue *x = rows(numbers, 1), *y = NULL;
    show(apply(session, rows(numbers, 1)));
    show_resident("before");
    DO(CreateRunOptions(&run));
    DO(AddRunConfigEntry(run, "memory.enable_memory_arena_shrinkage", "cpu:0"));
    DO(Run(session, run, NAMES("x"), LIST(const OrtValue *, x), 1, NAMES("y"), 1, &y));
    show_resident("after");
    show(y);
    show(apply(session, x));
    api->ReleaseRunOptions(run);
    api->ReleaseSession(session);
}

/* ---- Threads ---- */

static void run_often(void *session)
{
    float x[] = {0, (float)((uintptr_t)&session / 4096 % 1000)};
    for (int turn = 0; turn < 200; turn++) {
        void *data;
        x[0] = (float)turn;
        OrtValue *y = apply(session, rows(x, 1));
        DO(GetTensorMutableData(y, &data));
        if (((float *)data)[0] != x[0] + 10 || ((float *)data)[1] != x[1] + 20)
            exit(1);
        api->ReleaseValue(y);
    }
}

static void finish(void *done, OrtValue **outputs, size_t count, OrtStatus *status)
{
    if (status || count != 1 || !*outputs)
        report(status, "RunAsync");
    ++*(atomic_int *)done;
}

static void await_calls(const atomic_int *done, int count)
{
    while (*done < count)
        lnx_sleep(0.001);
}

static void tour_threads(void)
{
    enum { CALLS = 8 };
    DO(SetIntraOpNumThreads(options, 2));
    OrtSession *session = open_session(PATH("plain.onnx")),
               *endless = open_session(PATH("endless.onnx"));
    lnx_thread other;
    lnx_thread_start(&other, run_often, session);
    run_often(session);
    lnx_thread_join(&other);

    const OrtValue *x = rows(numbers, 1);
    const char **input = NAMES("x"), **output = NAMES("y");
    OrtValue *y[CALLS + 1] = {0};
    OrtRunOptions *run;
    atomic_int done = 0;
    DO(CreateRunOptions(&run));
    DO(RunAsync(endless, run, input, &x, 1, output, 1, &y[CALLS], finish, &done));
    lnx_sleep(0.02);
    DO(RunOptionsSetTerminate(run));
    await_calls(&done, 1);
    TRY(Run(session, run, input, &x, 1, output, 1, y));
    DO(RunOptionsUnsetTerminate(run));
    for (size_t i = 0; i < CALLS; i++)
        DO(RunAsync(session, run, input, &x, 1, output, 1, &y[i], finish, &done));
    await_calls(&done, 1 + CALLS);
    for (size_t i = 0; i < CALLS; i++)
        show(y[i]);
    api->ReleaseValue((OrtValue *)x);
    api->ReleaseRunOptions(run);
    api->ReleaseSession(session);
    api->ReleaseSession(endless);
}

/* ---- Settings ---- */

static void show_memory(const OrtMemoryInfo *info)
{
    const char *name;
    int id, type, allocator_type, device, order;
    DO(MemoryInfoGetName(info, &name));
    DO(MemoryInfoGetId(info, &id));
    DO(MemoryInfoGetMemType(info, &type));
    DO(MemoryInfoGetType(info, &allocator_type));
    DO(CompareMemoryInfo(info, cpu, &order));
    api->MemoryInfoGetDeviceType(info, &device);
    printf("%s %d %d %d %d %d\n", name, id, type, allocator_type, device, order);
}

static void tour_settings(void)
{
    const OrtMemoryInfo *info;
    OrtRunOptions *run;
    const char *tag;
    char text[8], *path;
    size_t size = 2;
    int number;
    DO(AllocatorGetInfo(allocator, &info));
    show_memory(info);
    DO(AddSessionConfigEntry(options, "key", "value"));
    TRY(GetSessionConfigEntry(options, "key", text, &size));
    DO(GetSessionConfigEntry(options, "key", text, &size));
    TRY(GetSessionConfigEntry(options, "other", text, &size));
    TRY(AddSessionConfigEntry(options, "", "value"));
    DO(DisableMemPattern(options));
    DO(GetMemPatternEnabled(options, &number));
    printf("%s %zu %d\n", text, size, number);
    DO(SetSessionExecutionMode(options, 1));
    DO(GetSessionExecutionMode(options, &number));
    printf("mode %d\n", number);
    DO(CreateRunOptions(&run));
    DO(RunOptionsSetRunTag(run, "tag"));
    DO(RunOptionsGetRunTag(run, &tag));
    DO(RunOptionsGetRunLogSeverityLevel(run, &number));
    printf("%s %d\n", tag, number);
    api->ReleaseRunOptions(run);

    DO(EnableProfiling(options, PATH("profile")));
    OrtSession *session = open_session(PATH("plain.onnx"));
    OrtValue *y = apply(session, rows(numbers, 1));
    DO(GetTensorMemoryInfo(y, &info));
    show_memory(info);
    show(y);
    DO(SessionEndProfiling(session, allocator, &path));
    printf("%d\n", rename(path, "profile.json"));
    DO(AllocatorFree(allocator, path));
    api->ReleaseSession(session);
}

/* Only for lonnx's library. */
static void tour_missing(void)
{
    for (size_t i = 0; i < sizeof *api / sizeof(void *); i++)
        if (!((void *const *)api)[i])
            exit(1);
    OrtStatus *status;
#define STATUS(name, ...)
#define SERVED(type, name, ...)
#define IGNORED(name)
#define MISSING(name)                                                                  \
    status = api->name();                                                              \
    printf(#name " %d %s\n", api->GetErrorCode(status), api->GetErrorMessage(status)); \
    api->ReleaseStatus(status);
#define ZERO(name)
#include "ort/slots.h" /* NOLINT(readability-duplicate-include) */
}

int main(int count, char **arguments)
{
#define PART(name)         \
    {                      \
#name, tour_##name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {PART(metadata), PART(runs),    PART(opening),   PART(values),
                 PART(binding),  PART(cache),   PART(shrinking), PART(threads),
                 PART(settings), PART(missing), PART(swapping)};
    struct base {
        const struct table *(*get_api)(uint32_t version);
    } * (*get_base)(void);
    if (count != 3 || lnx_load_symbol(arguments[1], "OrtGetApiBase", (void **)&get_base, NULL) ||
        !get_base)
        return 2;
    api = get_base()->get_api(11);
    if (api != get_base()->get_api(ORT_API_VERSION))
        return 2;
    DO(CreateEnv(4, "tour", &env));
    DO(GetAllocatorWithDefaultOptions(&allocator));
    DO(CreateCpuMemoryInfo(1, 0, &cpu));
    DO(CreateSessionOptions(&options));
    DO(SetIntraOpNumThreads(options, 1));
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strcmp(parts[i].name, arguments[2]) == 0)
            parts[i].run();
    api->ReleaseSessionOptions(options);
    api->ReleaseMemoryInfo(cpu);
    api->ReleaseEnv(env);
    return 0;
}
