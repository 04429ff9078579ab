#include "memory.h"

#include <stdlib.h>
#include <string.h>

#include "pairs.h"

#define CPU_MEMORY "Cpu"

/* ---- Descriptions ---- */

enum { ARENA_ALLOCATOR = 1 };

static const OrtMemoryInfo default_memory;
const OrtMemoryInfo ort_session_memory = {.allocator_type = ARENA_ALLOCATOR};

static OrtStatus *create_info(const char *name, bool is_cpu, OrtMemoryInfo info,
                              OrtMemoryInfo **out)
{
    *out = NULL;
    if (!is_cpu)
        return ort_fail(ORT_INVALID_ARGUMENT, "lonnx runs on the CPU, and has no memory \"%s\"",
                        name);
    if (!(*out = malloc(sizeof info)))
        return ort_no_memory();
    **out = info;
    return NULL;
}

OrtStatus *CreateMemoryInfo(const char *name, OrtAllocatorType allocator_type, int id,
                            OrtMemType type, OrtMemoryInfo **out)
{
    const OrtMemoryInfo info = {.allocator_type = allocator_type, .type = type};
    return create_info(name, strcmp(name, CPU_MEMORY) == 0, info, out);
}

OrtStatus *CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType type,
                               OrtMemoryInfo **out)
{
    return CreateMemoryInfo(CPU_MEMORY, allocator_type, 0, type, out);
}

OrtStatus *CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device, uint32_t vendor,
                               int32_t id, OrtDeviceMemoryType device_type, size_t alignment,
                               OrtAllocatorType allocator_type, OrtMemoryInfo **out)
{
    return create_info(name, !device, (OrtMemoryInfo){allocator_type, 0, device_type, id, vendor},
                       out);
}

void ReleaseMemoryInfo(OrtMemoryInfo *info)
{
    free(info);
}

OrtStatus *CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out)
{
    *out = memcmp(a, b, sizeof *a) == 0 ? 0 : -1;
    return NULL;
}

OrtStatus *MemoryInfoGetName(const OrtMemoryInfo *info, const char **out)
{
    *out = CPU_MEMORY;
    return NULL;
}

OrtStatus *MemoryInfoGetId(const OrtMemoryInfo *info, int *out)
{
    *out = info->id;
    return NULL;
}

OrtStatus *MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out)
{
    *out = info->type;
    return NULL;
}

OrtStatus *MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out)
{
    *out = info->allocator_type;
    return NULL;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out)
{
    *out = 0;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo *info)
{
    return info->device_type;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo *info)
{
    return info->vendor;
}

/* ---- Allocators ---- */

static void *allocate(OrtAllocator *self, size_t bytes)
{
    return ort_allocate(bytes);
}

static void release(OrtAllocator *self, void *data)
{
    ort_free(data);
}

static const OrtMemoryInfo *describe(const OrtAllocator *self)
{
    return self == &ort_default_allocator ? &default_memory : &ort_session_memory;
}

/* An allocator that keeps no statistics gives an empty list of them. */
OrtStatus *AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **out)
{
    return ort_pairs_clone(&(OrtKeyValuePairs){0}, out);
}

#define ALLOCATOR                                                                             \
    {                                                                                         \
        ORT_API_VERSION, allocate, release, describe, allocate, AllocatorGetStats, NULL, NULL \
    }

OrtAllocator ort_default_allocator = ALLOCATOR;

OrtStatus *GetAllocatorWithDefaultOptions(OrtAllocator **out)
{
    *out = &ort_default_allocator;
    return NULL;
}

OrtStatus *GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out)
{
    return GetAllocatorWithDefaultOptions(out);
}

OrtStatus *CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info, OrtAllocator **out)
{
    static OrtAllocator allocator = ALLOCATOR;
    *out = &allocator;
    return NULL;
}

OrtStatus *AllocatorAlloc(OrtAllocator *allocator, size_t bytes, void **out)
{
    *out = allocator->allocate(allocator, bytes);
    return *out || !bytes ? NULL : ort_no_memory();
}

OrtStatus *AllocatorFree(OrtAllocator *allocator, void *data)
{
    allocator->free(allocator, data);
    return NULL;
}

OrtStatus *AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out)
{
    *out = allocator->describe(allocator);
    return NULL;
}

OrtStatus *ort_give_text(OrtAllocator *allocator, const char *text, char **out)
{
    if (!(*out = allocator->allocate(allocator, strlen(text) + 1)))
        return ort_no_memory();
    memcpy(*out, text, strlen(text) + 1);
    return NULL;
}

/* ---- Settings of arenas, which lonnx does not have ---- */

OrtStatus *CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out)
{
    static char handle;
    *out = &handle;
    return NULL;
}

OrtStatus *CreateArenaCfg(size_t limit, int strategy, int first_chunk, int waste, OrtArenaCfg **out)
{
    return CreatePrepackedWeightsContainer(out);
}

OrtStatus *CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                            OrtArenaCfg **out)
{
    return CreatePrepackedWeightsContainer(out);
}
