#include <direct.h>
#include <io.h>

#include "check.h"
#include "os/system.h"

/* The name is relative and ASCII, so it means the same to fopen as to the library. */
static char folder[32];

static void remove_folder(void)
{
    struct _finddata_t entry;
    const intptr_t listing = _findfirst(scratch_path("*"), &entry);
    do
        remove(scratch_path(entry.name));
    while (_findnext(listing, &entry) == 0);
    _findclose(listing);
    _rmdir(folder);
}

const char *make_scratch_folder(void)
{
    snprintf(folder, sizeof folder, "lonnx-%d-%.0f", lnx_process_id(), 1e3 * lnx_now());
    CHECK(_mkdir(folder) == 0 && atexit(remove_folder) == 0, "no temporary folder");
    return folder;
}

const char *scratch_stream(void)
{
    return "NUL";
}
