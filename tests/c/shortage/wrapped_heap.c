/* Without glibc, the linker sends the calls of malloc and the others here. */
#include "base/common.h"
#include "shortage.h"

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void __real_free(void *);

void *__wrap_malloc(size_t size)
{
    return allocation_fails() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocation_fails() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *old, size_t size)
{
    return !old ? __wrap_malloc(size) : allocation_fails() ? NULL : __real_realloc(old, size);
}

void __wrap_free(void *memory)
{
    __real_free(uncounted(memory));
}

/* The byte before the aligned memory tells how far back the allocation starts. */
void *__wrap_lnx_aligned_alloc(size_t size)
{
    uint8_t *start = __wrap_malloc(size + LNX_CACHE_LINE);
    if (!start)
        return NULL;
    const uint8_t lead = LNX_CACHE_LINE - (uintptr_t)start % LNX_CACHE_LINE;
    start[lead - 1] = lead;
    return start + lead;
}

void __wrap_lnx_aligned_free(uint8_t *memory)
{
    __wrap_free(memory ? memory - memory[-1] : NULL);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
