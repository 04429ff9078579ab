#include "os/text_stream.h"

#include <stdlib.h>

#include "os/windows/win32.h"

/* T keeps the file in the cache, D deletes it on closing, and N keeps it from child processes. */
FILE *lnx_text_stream_open(lnx_text_stream *t)
{
    *t = (lnx_text_stream){0};
    wchar_t folder[MAX_PATH + 1], path[MAX_PATH + 1];
    if (!GetTempPathW(LNX_COUNT_OF(folder), folder) || !GetTempFileNameW(folder, L"lnx", 0, path))
        return NULL;
    t->stream = _wfopen(path, L"w+bTDN");
    if (!t->stream)
        DeleteFileW(path);
    return t->stream;
}

char *lnx_text_stream_close(lnx_text_stream *t)
{
    if (!t->stream)
        return NULL;
    const bool is_whole =
        fputc('\0', t->stream) != EOF && fflush(t->stream) == 0 && !ferror(t->stream);
    t->size = (size_t)_ftelli64(t->stream);
    rewind(t->stream);
    t->text = is_whole ? malloc(t->size) : NULL;
    if (t->text && fread(t->text, 1, t->size, t->stream) != t->size) {
        free(t->text);
        t->text = NULL;
    }
    fclose(t->stream);
    return t->text;
}
