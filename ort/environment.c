/* Environments, and the one provider and device that they offer. */
#include "environment.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"
#include "pairs.h"

struct OrtEnvCreationOptions {
    uint32_t version;
    OrtLoggingLevel level;
    const char *id;
    OrtLoggingFunction log;
    void *user;
    const OrtThreadingOptions *threading;
};

static OrtStatus *create_env(const OrtThreadingOptions *threading, OrtEnv **out)
{
    if (!(*out = malloc(sizeof **out)))
        return ort_no_memory();
    (*out)->threads = threading ? threading->threads : 0;
    return NULL;
}

OrtStatus *CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **out)
{
    return create_env(NULL, out);
}

OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction log, void *user, OrtLoggingLevel level,
                                     const char *id, OrtEnv **out)
{
    return create_env(NULL, out);
}

OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                          const OrtThreadingOptions *threading, OrtEnv **out)
{
    return create_env(threading, out);
}

OrtStatus *CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction log, void *user,
                                                         OrtLoggingLevel level, const char *id,
                                                         const OrtThreadingOptions *threading,
                                                         OrtEnv **out)
{
    return create_env(threading, out);
}

OrtStatus *CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **out)
{
    return create_env(options->threading, out);
}

void ReleaseEnv(OrtEnv *env)
{
    free(env);
}

OrtStatus *CreateThreadingOptions(OrtThreadingOptions **out)
{
    return create_env(NULL, out);
}

OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int threads)
{
    threading->threads = threads;
    return NULL;
}

void ReleaseThreadingOptions(OrtThreadingOptions *threading)
{
    free(threading);
}

/* ---- The provider ---- */

OrtStatus *GetAvailableProviders(char ***out, int *count)
{
    static char name[] = ORT_CPU_PROVIDER, *names[] = {name};
    *out = names;
    *count = 1;
    return NULL;
}

OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                 const char *const *keys, const char *const *values,
                                                 size_t count)
{
    if (strcmp(name, "CPU") == 0 || strcmp(name, ORT_CPU_PROVIDER) == 0)
        return NULL;
    return ort_fail(ORT_NOT_IMPLEMENTED,
                    "lonnx runs on the CPU, and does not implement "
                    "SessionOptionsAppendExecutionProvider for %s",
                    name);
}

/* ---- The device ---- */

static const char cpu;
static const OrtKeyValuePairs no_pairs;

OrtStatus *GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **out, size_t *count)
{
    static const OrtEpDevice *const devices[] = {&cpu};
    *out = devices;
    *count = 1;
    return NULL;
}

const char *EpDevice_EpName(const OrtEpDevice *device)
{
    return ORT_CPU_PROVIDER;
}

const char *EpDevice_EpVendor(const OrtEpDevice *device)
{
    return "lonnx";
}

const OrtKeyValuePairs *EpDevice_EpMetadata(const OrtEpDevice *device)
{
    return &no_pairs;
}

const OrtKeyValuePairs *EpDevice_EpOptions(const OrtEpDevice *device)
{
    return &no_pairs;
}

const OrtMemoryInfo *EpDevice_MemoryInfo(const OrtEpDevice *device, OrtDeviceMemoryType type)
{
    return type ? NULL : &ort_session_memory;
}

const OrtHardwareDevice *EpDevice_Device(const OrtEpDevice *device)
{
    return &cpu;
}

const char *HardwareDevice_Vendor(const OrtHardwareDevice *device)
{
    return "";
}

const OrtKeyValuePairs *HardwareDevice_Metadata(const OrtHardwareDevice *device)
{
    return &no_pairs;
}
