#include "shortage.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"

/* A sanitizer allocates before it can check anything. */
#define UNCHECKED __attribute__((no_sanitize_address))
#define REPLACES __attribute__((visibility("default"))) UNCHECKED

static atomic_long countdown = -1, alive;
static atomic_bool is_lasting, has_failed;

void start_shortage(long after, bool lasts)
{
    has_failed = false;
    is_lasting = lasts;
    countdown = after;
}

bool end_shortage(void)
{
    countdown = -1;
    is_lasting = false;
    return has_failed;
}

long live_allocations(void)
{
    return alive;
}

UNCHECKED static bool fails(void)
{
    bool is_turn = countdown >= 0 && (countdown-- == 0);
    if (!is_turn && !(has_failed && is_lasting))
        return false;
    errno = ENOMEM;
    has_failed = true;
    return true;
}

UNCHECKED static void *counted(void *memory)
{
    alive += memory != NULL;
    return memory;
}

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
    return fails() ? NULL : counted(REAL(malloc)(size));
}

REPLACES void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : counted(REAL(calloc)(count, size));
}

REPLACES void *aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : counted(REAL(memalign)(alignment, size));
}

REPLACES void *realloc(void *old, size_t size)
{
    return !old ? malloc(size) : fails() ? NULL : REAL(realloc)(old, size);
}

REPLACES void free(void *memory)
{
    alive -= memory != NULL;
    REAL(free)(memory);
}

void *__real_mmap(void *, size_t, int, int, int, off_t),
    *__real_lnx_arena_alloc(lnx_arena *, size_t, size_t);
void *__real_lnx_arena_copy(lnx_arena *, const void *, size_t);
int __real_munmap(void *, size_t);

/* A mapping may be unmapped in parts, so each of its pages counts. */
static long pages_in(size_t size)
{
    return (long)lnx_divide_up(size, (size_t)sysconf(_SC_PAGESIZE));
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset)
{
    void *mapping = fails() ? MAP_FAILED : __real_mmap(at, size, access, flags, file, offset);
    alive += mapping == MAP_FAILED ? 0 : pages_in(size);
    return mapping;
}

int __wrap_munmap(void *at, size_t size)
{
    alive -= pages_in(size);
    return __real_munmap(at, size);
}

void *__wrap_lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size)
{
    return fails() ? NULL : __real_lnx_arena_alloc(arena, count, size);
}

void *__wrap_lnx_arena_copy(lnx_arena *arena, const void *bytes, size_t size)
{
    return fails() ? NULL : __real_lnx_arena_copy(arena, bytes, size);
}

char *__wrap_lnx_arena_format(lnx_arena *arena, const char *format, ...)
{
    static char text[1 << 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return __wrap_lnx_arena_copy(arena, text, strlen(text));
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
