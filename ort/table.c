/* The table of functions, and the few that are exported beside it. */
#include "status.h"

typedef void (*slot)(void);

/* The next functions stand in slots of many types. Every calling convention of a 64-bit system lets
 * a function ignore its arguments, and returns integers and pointers in the same register. */

static void *give_zero(void)
{
    return NULL;
}

#define REFUSAL(name)                                                                              \
    static OrtStatus *refuse_##name(void)                                                          \
    {                                                                                              \
        static OrtStatus status = {ORT_NOT_IMPLEMENTED, "lonnx does not implement " #name, false}; \
        return &status;                                                                            \
    }

#define STATUS(name, ...)
#define SERVED(type, name, ...)
#define IGNORED(name)
#define MISSING REFUSAL
#define ZERO(name)
#include "slots.h"

static const slot table[] = {
#define STATUS(name, ...) (slot)(name),
#define SERVED(type, name, ...) (slot)(name),
#define IGNORED(name) (slot) give_zero,
#define MISSING(name) (slot) refuse_##name,
#define ZERO(name) (slot) give_zero,
#include "slots.h" /* NOLINT(readability-duplicate-include) */
};

REFUSAL(OrtCompileApi)

/* The bindings for .NET copy this table when they start, so it exists, with room to spare. */
const OrtCompileApi *GetCompileApi(void)
{
#define FOUR(x) x, x, x, x
    static const slot refusals[] = {FOUR(FOUR(FOUR((slot)refuse_OrtCompileApi)))};
    return refusals;
}

/* Each version only appends to the table of the one before. */
static const void *get_api(uint32_t version)
{
    return version >= 1 && version <= ORT_API_VERSION ? table : NULL;
}

static const char *get_version(void)
{
    return ORT_VERSION;
}

const char *GetBuildInfoString(void)
{
    return "ORT Build Info: lonnx " LNX_VERSION ", serving the API of " ORT_VERSION;
}

LNX_API const void *OrtGetApiBase(void)
{
    static const slot base[] = {(slot)get_api, (slot)get_version};
    return base;
}

LNX_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                int uses_arena)
{
    return NULL;
}

/* Builds for other devices export these, and programs that link to them go on with the CPU. */
/* NOLINTBEGIN(*-macro-parentheses) */
#define PROVIDER(name)                                                                             \
    LNX_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions *options, \
                                                                       int device)                 \
    {                                                                                              \
        return SessionOptionsAppendExecutionProvider(options, #name, NULL, NULL, 0);               \
    }
/* NOLINTEND(*-macro-parentheses) */

PROVIDER(CoreML)
PROVIDER(CUDA)
PROVIDER(DML)
PROVIDER(Dnnl)
PROVIDER(MIGraphX)
PROVIDER(ROCM)
PROVIDER(Tensorrt)
