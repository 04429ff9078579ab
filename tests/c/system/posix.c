#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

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

const char *make_scratch_folder(void)
{
    CHECK(mkdtemp(folder) && atexit(remove_folder) == 0, "no temporary folder");
    return folder;
}

const char *scratch_stream(void)
{
    const char *path = scratch_path("pipe");
    CHECK(mkfifo(path, 0600) == 0, "no FIFO");
    return path;
}
