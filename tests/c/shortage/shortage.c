#include "shortage.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/arena.h"
#include "os/pages.h"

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

UNCHECKED bool allocation_fails(void)
{
    bool is_turn = countdown >= 0 && (countdown-- == 0);
    if (!is_turn && !(has_failed && is_lasting))
        return false;
    errno = ENOMEM;
    has_failed = true;
    return true;
}

UNCHECKED void *counted(void *memory)
{
    alive += memory != NULL;
    return memory;
}

UNCHECKED void *uncounted(void *memory)
{
    alive -= memory != NULL;
    return memory;
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-redundant-declaration) */
void *__real_lnx_arena_alloc(lnx_arena *, size_t, size_t);
void *__real_lnx_arena_copy(lnx_arena *, const void *, size_t);
void *__real_lnx_pages_map(size_t), *__real_lnx_pages_reserve(size_t);
void *__real_lnx_descriptor_map(int, size_t);
void __real_lnx_pages_unmap(void *, size_t), __real_lnx_descriptor_unmap(void *, size_t);

/* A mapping may be unmapped in parts, so each of its pages counts. */
static void *count_pages(void *mapping, size_t size, int sign)
{
    alive += mapping ? sign * (long)lnx_divide_up(size, lnx_page_size()) : 0;
    return mapping;
}

void *__wrap_lnx_pages_map(size_t size)
{
    return allocation_fails() ? NULL : count_pages(__real_lnx_pages_map(size), size, 1);
}

void *__wrap_lnx_pages_reserve(size_t size)
{
    return allocation_fails() ? NULL : count_pages(__real_lnx_pages_reserve(size), size, 1);
}

void __wrap_lnx_pages_unmap(void *mapping, size_t size)
{
    __real_lnx_pages_unmap(count_pages(mapping, size, -1), size);
}

void *__wrap_lnx_descriptor_map(int file, size_t size)
{
    return allocation_fails() ? NULL : count_pages(__real_lnx_descriptor_map(file, size), size, 1);
}

void __wrap_lnx_descriptor_unmap(void *mapping, size_t size)
{
    __real_lnx_descriptor_unmap(count_pages(mapping, size, -1), size);
}

void *__wrap_lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size)
{
    return allocation_fails() ? NULL : __real_lnx_arena_alloc(arena, count, size);
}

void *__wrap_lnx_arena_copy(lnx_arena *arena, const void *bytes, size_t size)
{
    return allocation_fails() ? NULL : __real_lnx_arena_copy(arena, bytes, size);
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
