#include "session.h"

#include <lonnx/tools.h>
#include <stdlib.h>
#include <string.h>

#include "types.h"

/* ---- Runners ---- */

static void destroy_runners(ort_runner *runner)
{
    for (ort_runner *next; runner; runner = next) {
        next = runner->next;
        lnx_context_destroy(runner->context);
        free(runner);
    }
}

OrtStatus *ort_runner_acquire(OrtSession *session, ort_runner **out)
{
    ort_lock();
    ort_runner *runner = *out = session->idle;
    session->idle = runner ? runner->next : NULL;
    ort_unlock();
    if (runner)
        return NULL;
    if (!(runner = calloc(1, sizeof *runner)))
        return ort_no_memory();
    lnx_error error;
    OrtStatus *status =
        ort_check(lnx_context_create(session->model, &runner->context, &error), &error);
    if (status)
        free(runner);
    *out = status ? NULL : runner;
    return status;
}

void ort_runner_release(OrtSession *session, ort_runner *runner, bool shrinks)
{
    if (shrinks)
        lnx_context_shrink(runner->context);
    ort_lock();
    ort_runner *others = session->idle;
    runner->next = shrinks ? NULL : others;
    session->idle = runner;
    ort_unlock();
    if (shrinks)
        destroy_runners(others);
}

/* ---- Opening and closing ---- */

/* A model's file, or else its bytes. */
typedef struct source {
    const char *path;
    const void *bytes;
    size_t size;
} source;

/* onnxruntime tells a file that is no model from a model whose graph is wrong. lonnx names a node,
 * a tensor or a port, in quotes, in the second case. */
static OrtStatus *check_opening(lnx_status status, const source *from, const lnx_error *error)
{
    if (status != LNX_INVALID_MODEL)
        return ort_check(status, error);
    const size_t label = from->path ? strlen(from->path) : 0;
    const char *cause = error->message + (strlen(error->message) < label ? 0 : label);
    const bool is_graph =
        !strstr(cause, "corrupt") && (strchr(cause, '"') || strstr(cause, "node "));
    return ort_fail(is_graph ? ORT_INVALID_GRAPH : ORT_INVALID_PROTOBUF, "%s", error->message);
}

/* lonnx optimizes whenever it opens a model, so the model is saved as it is. */
static OrtStatus *save_optimized(const lnx_model *model, const source *from, const char *path)
{
    lnx_error error;
    const lnx_status status = from->path ? lnx_model_save(model, path, &error)
                                         : lnx_write_file(path, from->bytes, from->size, &error);
    return status == LNX_OK ? NULL : ort_fail(ORT_FAIL, "%s", error.message);
}

static OrtStatus *check_cancelled(const OrtSessionOptions *options)
{
    return options->is_cancelled
               ? ort_fail(ORT_MODEL_LOAD_CANCELED, "opening the model was cancelled")
               : NULL;
}

static OrtStatus *open_model(OrtSession *session, const OrtEnv *env, const source *from,
                             const OrtSessionOptions *given, lnx_options *options)
{
    const uint64_t start = ort_now();
    lnx_error error;
    ORT_TRY(check_cancelled(given));
    ORT_TRY(CloneSessionOptions(given, &session->options));
    ORT_TRY(ort_apply_options(session->options, env, options));
    const lnx_status status =
        from->path
            ? lnx_model_open(from->path, options, &session->model, &error)
            : lnx_model_open_memory(from->bytes, from->size, options, &session->model, &error);
    ORT_TRY(check_opening(status, from, &error));
    ORT_TRY(check_cancelled(given));
    if (given->optimized_path)
        ORT_TRY(save_optimized(session->model, from, given->optimized_path));
    if (given->profile_prefix)
        ORT_TRY(ort_profile_open(&session->profile, given->profile_prefix, "session_initialization",
                                 start));
    return NULL;
}

static OrtStatus *create_session(const OrtEnv *env, const source *from,
                                 const OrtSessionOptions *given, OrtSession **out)
{
    static const OrtSessionOptions defaults;
    OrtSession *session = *out = calloc(1, sizeof *session);
    if (!session)
        return ort_no_memory();
    session->references = 1;
    lnx_options *options;
    OrtStatus *status = lnx_options_create(&options, NULL) == LNX_OK
                            ? open_model(session, env, from, given ? given : &defaults, options)
                            : ort_no_memory();
    lnx_options_destroy(options);
    if (status) {
        ReleaseSession(session);
        *out = NULL;
    }
    return status;
}

OrtStatus *CreateSession(const OrtEnv *env, const ORTCHAR_T *path, const OrtSessionOptions *options,
                         OrtSession **out)
{
    *out = NULL;
    char *narrow = ort_narrow_path(path);
    OrtStatus *status =
        narrow ? create_session(env, &(source){.path = narrow}, options, out) : ort_no_memory();
    free(narrow);
    return status;
}

OrtStatus *CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                  const OrtSessionOptions *options, OrtSession **out)
{
    return create_session(env, &(source){.bytes = bytes, .size = size}, options, out);
}

OrtStatus *CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const ORTCHAR_T *path,
                                                      const OrtSessionOptions *options,
                                                      OrtPrepackedWeightsContainer *container,
                                                      OrtSession **out)
{
    return CreateSession(env, path, options, out);
}

OrtStatus *CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *container, OrtSession **out)
{
    return CreateSessionFromArray(env, bytes, size, options, out);
}

void ReleaseSession(OrtSession *session)
{
    if (!session || --session->references)
        return;
    ReleaseStatus(ort_profile_close(&session->profile));
    free(session->profile.path);
    destroy_runners(session->idle);
    lnx_model_close(session->model);
    ReleaseSessionOptions(session->options);
    free(session);
}

OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out)
{
    const char *path = session->profile.is_open ? session->profile.path : "";
    ORT_TRY(ort_profile_close(&session->profile));
    return ort_give_text(allocator, path, out);
}

OrtStatus *SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out)
{
    *out = session->profile.start;
    return NULL;
}

/* ---- Ports ---- */

typedef const lnx_port *port_getter(const lnx_model *model, size_t index);

const lnx_port *ort_input(const lnx_model *model, size_t index)
{
    const size_t count = lnx_model_input_count(model);
    return index < count ? lnx_model_input(model, index)
                         : lnx_model_overridable(model, index - count);
}

static OrtStatus *find_port(const lnx_model *model, port_getter *get, const char *kind,
                            const char *name, size_t guess, size_t *out)
{
    const lnx_port *port = get(model, *out = guess);
    if (name && port && strcmp(lnx_port_name(port), name) == 0)
        return NULL;
    for (*out = 0; name && (port = get(model, *out)); ++*out)
        if (strcmp(lnx_port_name(port), name) == 0)
            return NULL;
    return ort_fail(ORT_INVALID_ARGUMENT, "the model has no %s \"%s\"", kind, name ? name : "");
}

OrtStatus *ort_find_input(const lnx_model *model, const char *name, size_t guess, size_t *out)
{
    return find_port(model, ort_input, "input", name, guess, out);
}

OrtStatus *ort_find_output(const lnx_model *model, const char *name, size_t guess, size_t *out)
{
    return find_port(model, lnx_model_output, "output", name, guess, out);
}

static OrtStatus *refuse_index(size_t index)
{
    return ort_fail(ORT_FAIL, "the index %zu is out of range", index);
}

/* Defines the three functions that describe one kind of port. */
#define PORTS(Kind, get, describe)                                                              \
    OrtStatus *SessionGet##Kind##Count(const OrtSession *session, size_t *out)                  \
    {                                                                                           \
        *out = get##_count(session->model);                                                     \
        return NULL;                                                                            \
    }                                                                                           \
    OrtStatus *SessionGet##Kind##Name(const OrtSession *session, size_t index,                  \
                                      OrtAllocator *allocator, char **out)                      \
    {                                                                                           \
        const lnx_port *port = get(session->model, index);                                      \
        return port ? ort_give_text(allocator, lnx_port_name(port), out) : refuse_index(index); \
    }                                                                                           \
    OrtStatus *SessionGet##Kind##TypeInfo(const OrtSession *session, size_t index,              \
                                          OrtTypeInfo **out)                                    \
    {                                                                                           \
        const lnx_port *port = get(session->model, index);                                      \
        return port ? describe(port, out) : refuse_index(index);                                \
    }

PORTS(Input, lnx_model_input, ort_describe_port)
PORTS(Output, lnx_model_output, ort_describe_output)
PORTS(OverridableInitializer, lnx_model_overridable, ort_describe_port)

OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = &ort_session_memory;
    return NULL;
}

OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                          size_t count)
{
    return SessionGetMemoryInfoForInputs(session, out, count);
}
