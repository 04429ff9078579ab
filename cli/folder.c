#include "folder.h"

#include "print.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "output_"

/* A path that snprintf truncates to this size is too long for the system, so it names no file. */
typedef struct path {
    char text[PATH_MAX + 1];
} path;

static bool is_pb(const cli_folder *folder, size_t index)
{
    return folder->prefers_pb || lnx_port_item(lnx_model_output(folder->session->model, index), 0);
}

static size_t output_count(const cli_folder *folder)
{
    return lnx_model_output_count(folder->session->model);
}

static path path_of(const cli_folder *folder, size_t index)
{
    path p;
    snprintf(p.text, sizeof p.text, "%s/" PREFIX "%zu.%s", folder->path, index,
             is_pb(folder, index) ? "pb" : "npy");
    return p;
}

bool cli_folder_check(const cli_folder *folder)
{
    bool may = true;
    for (size_t i = 0; may && i < output_count(folder); i++) {
        const path output = path_of(folder, i);
        may = cli_may_write(folder->session, output.text);
    }
    return may;
}

/* Creates the missing directories, parents first. */
static bool make_directories(const char *whole)
{
    char *prefix = strdup(whole);
    if (!prefix)
        return cli_refuse("out of memory");
    bool made = true;
    for (size_t end = 1; made && whole[end - 1]; end++) {
        if (whole[end] != '/' && whole[end] != '\0')
            continue;
        prefix[end] = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            made = cli_refuse("cannot create %s: %s", prefix, strerror(errno));
        prefix[end] = whole[end];
    }
    free(prefix);
    return made;
}

/* Whether path_of gives such a name for some model. */
static bool is_output_name(const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    const char *number = name + strlen(PREFIX), *end = number + strspn(number, "0123456789");
    return end > number && (*number != '0' || end == number + 1) &&
           (strcmp(end, ".npy") == 0 || strcmp(end, ".pb") == 0);
}

/* Whether the file is left from an earlier run: neither an output nor a source leads to it. Any
 * output may be a link to it, so all are tried, starting with the one that has its number. */
static bool is_stale(const cli_folder *folder, const char *file)
{
    const size_t number = strtoul(strrchr(file, '_') + 1, NULL, 10), count = output_count(folder);
    struct stat facts;
    bool stale = stat(file, &facts) == 0 && S_ISREG(facts.st_mode);
    for (size_t i = 0; stale && i < count; i++) {
        const path output = path_of(folder, (number + i) % count);
        stale = !cli_is_same_file(output.text, file);
    }
    return stale && !cli_find_source(folder->session, file);
}

static bool remove_stale(const cli_folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (!listing) /* A folder may be writable without being listable. */
        return errno == EACCES || cli_refuse("cannot list %s: %s", folder->path, strerror(errno));
    bool removed = true;
    for (const struct dirent *entry; removed && (entry = readdir(listing));) {
        path file;
        snprintf(file.text, sizeof file.text, "%s/%s", folder->path, entry->d_name);
        if (is_output_name(entry->d_name) && is_stale(folder, file.text) && unlink(file.text) != 0)
            removed = cli_refuse("cannot remove %s: %s", file.text, strerror(errno));
    }
    closedir(listing);
    return removed;
}

/* The paths are checked again, since one such as new/../old leads somewhere only once new
 * exists. */
bool cli_folder_save(const cli_folder *folder)
{
    bool saved = make_directories(folder->path) && cli_folder_check(folder);
    for (size_t i = 0; saved && i < output_count(folder); i++) {
        const path output = path_of(folder, i);
        const lnx_file_format format = is_pb(folder, i) ? LNX_FORMAT_PB : LNX_FORMAT_NPY;
        lnx_error error;
        saved = cli_check(lnx_tensor_save(lnx_context_output(folder->session->context, i),
                                          output.text, format, &error),
                          &error);
    }
    return saved && remove_stale(folder);
}
