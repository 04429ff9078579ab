#include "os/text_stream.h"

#include <stdlib.h>

static ssize_t append(void *cookie, const char *bytes, size_t count)
{
    lnx_text_stream *t = cookie;
    if (count > t->capacity - t->size) {
        char *larger = realloc(t->text, 2 * (t->size + count));
        if (!larger)
            return 0;
        t->text = larger;
        t->capacity = 2 * (t->size + count);
    }
    if (count)
        memcpy(t->text + t->size, bytes, count);
    t->size += count;
    return (ssize_t)count;
}

FILE *lnx_text_stream_open(lnx_text_stream *t)
{
    *t = (lnx_text_stream){.stream = fopencookie(t, "w", (cookie_io_functions_t){.write = append})};
    return t->stream;
}

char *lnx_text_stream_close(lnx_text_stream *t)
{
    bool is_whole = t->stream && fputc('\0', t->stream) != EOF && !ferror(t->stream);
    if (t->stream && fclose(t->stream) == 0 && is_whole)
        return t->text;
    free(t->text);
    return NULL;
}
