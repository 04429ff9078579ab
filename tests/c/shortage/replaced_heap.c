/* With glibc, malloc and the others are replaced, so that its own calls of them fail too. */
#include "shortage.h"

#define REPLACES __attribute__((visibility("default"))) UNCHECKED

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
#ifdef LNX_SANITIZED
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif

void *REAL(malloc)(size_t), *REAL(calloc)(size_t, size_t), *REAL(realloc)(void *, size_t);
void *REAL(memalign)(size_t, size_t), REAL(free)(void *);

REPLACES void *malloc(size_t size)
{
    return allocation_fails() ? NULL : counted(REAL(malloc)(size));
}

REPLACES void *calloc(size_t count, size_t size)
{
    return allocation_fails() ? NULL : counted(REAL(calloc)(count, size));
}

REPLACES void *aligned_alloc(size_t alignment, size_t size)
{
    return allocation_fails() ? NULL : counted(REAL(memalign)(alignment, size));
}

REPLACES void *realloc(void *old, size_t size)
{
    return !old ? malloc(size) : allocation_fails() ? NULL : REAL(realloc)(old, size);
}

REPLACES void free(void *memory)
{
    REAL(free)(uncounted(memory));
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
