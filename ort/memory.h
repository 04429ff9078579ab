/* Allocators, and descriptions of memory, which is always the CPU's. */
#pragma once

#include "status.h"

struct OrtMemoryInfo {
    OrtAllocatorType allocator_type;
    OrtMemType type;
    OrtDeviceMemoryType device_type;
    int id;
    uint32_t vendor;
};

/* Callers fill in and call this struct themselves. */
struct OrtAllocator {
    uint32_t version;
    void *(*allocate)(OrtAllocator *self, size_t bytes);
    void (*free)(OrtAllocator *self, void *data);
    const OrtMemoryInfo *(*describe)(const OrtAllocator *self);
    void *(*reserve)(OrtAllocator *self, size_t bytes);
    OrtStatus *(*get_statistics)(const OrtAllocator *self, OrtKeyValuePairs **out);
    void (*allocate_on_stream)(void), (*shrink)(void); /* These may be NULL. */
};

extern OrtAllocator ort_default_allocator;

/* That of a session's allocator, and so of its outputs. */
extern const OrtMemoryInfo ort_session_memory;

/* Copies a string into the allocator's memory. */
OrtStatus *ort_give_text(OrtAllocator *allocator, const char *text, char **out);
