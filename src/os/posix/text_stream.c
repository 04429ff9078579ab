#include "os/text_stream.h"

#include <stdlib.h>

#include "os/posix/extensions.h"

void lnx_text_stream_append(lnx_text_stream *t, const char *bytes, size_t count)
{
    if (count > t->capacity - t->size) {
        char *larger = realloc(t->text, 2 * (t->size + count));
        t->lacks_memory |= !larger;
        if (!larger)
            return;
        t->text = larger;
        t->capacity = 2 * (t->size + count);
    }
    if (count)
        memcpy(t->text + t->size, bytes, count);
    t->size += count;
}

FILE *lnx_text_stream_open(lnx_text_stream *t)
{
    *t = (lnx_text_stream){0};
    return t->stream = lnx_open_appending_stream(t);
}

char *lnx_text_stream_close(lnx_text_stream *t)
{
    bool is_whole = t->stream && fputc('\0', t->stream) != EOF && !ferror(t->stream);
    if (t->stream && fclose(t->stream) == 0 && is_whole && !t->lacks_memory)
        return t->text;
    free(t->text);
    return NULL;
}
