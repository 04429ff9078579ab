/* A temporary folder that goes when the program ends. */
#include <ftw.h>
#include <limits.h>

#include "check.h"

static char folder[] = P_tmpdir "/lonnx-XXXXXX";

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    static char paths[8][PATH_MAX];
    static size_t count;
    CHECK(count || (mkdtemp(folder) && atexit(remove_folder) == 0), "no temporary folder");
    char *path = paths[count++ % LNX_COUNT_OF(paths)];
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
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
