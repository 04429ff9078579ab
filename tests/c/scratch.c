/* A temporary folder that goes when the program ends. */
#include "check.h"
#include "os/path.h"

const char *scratch_path(const char *name)
{
    static char paths[8][LNX_MAX_PATH];
    static size_t count;
    static const char *folder;
    if (!folder)
        folder = make_scratch_folder();
    char *path = paths[count++ % LNX_COUNT_OF(paths)];
    snprintf(path, LNX_MAX_PATH, "%s/%s", folder, name);
    return path;
}

const char *scratch_file(const char *name, const void *data, size_t size)
{
    const char *path = scratch_path(name);
    remove(path); /* Truncating a file would wait for the disk. */
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot write %s",
          path);
    return path;
}
