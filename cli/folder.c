#include "folder.h"

#include "print.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "output_"

/* A path that snprintf truncates to this size is too long for the library, so it names no file. */
typedef struct path {
    char text[4096 + 1];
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

/* Creates the folder, and any of its parents that are missing. The text is restored afterwards. */
static bool make_folders(char *folder)
{
    bool made = cli_make_folder(folder);
    const size_t parent = (size_t)(cli_file_name(folder) - folder);
    if (!made && errno == ENOENT && parent > 1) {
        const char separator = folder[parent - 1];
        folder[parent - 1] = '\0';
        made = make_folders(folder);
        folder[parent - 1] = separator;
        if (!made)
            return false;
        made = cli_make_folder(folder);
    }
    const int cause = errno;
    return made || cause == EEXIST || cli_get_facts(folder, &(cli_file_facts){0}) ||
           cli_refuse("cannot create %s: %s", folder, strerror(cause));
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
    cli_file_facts facts;
    bool stale = cli_get_facts(file, &facts) && facts.is_regular;
    for (size_t i = 0; stale && i < count; i++) {
        const path output = path_of(folder, (number + i) % count);
        stale = !cli_is_same_file(output.text, file);
    }
    return stale && !cli_find_source(folder->session, file);
}

typedef struct sweep {
    const cli_folder *folder;
    bool has_failed;
} sweep;

static bool remove_if_stale(void *user, const char *name)
{
    sweep *s = user;
    path file;
    snprintf(file.text, sizeof file.text, "%s/%s", s->folder->path, name);
    if (is_output_name(name) && is_stale(s->folder, file.text) && !cli_remove_file(file.text))
        s->has_failed = !cli_refuse("cannot remove %s: %s", file.text, strerror(errno));
    return !s->has_failed;
}

/* A folder may be writable without being listable. */
static bool remove_stale(const cli_folder *folder)
{
    sweep s = {folder, false};
    if (cli_list_folder(folder->path, remove_if_stale, &s))
        return !s.has_failed;
    return errno == EACCES || cli_refuse("cannot list %s: %s", folder->path, strerror(errno));
}

/* The paths are checked again, since one such as new/../old leads somewhere only once new
 * exists. */
bool cli_folder_save(const cli_folder *folder)
{
    path whole;
    snprintf(whole.text, sizeof whole.text, "%s", folder->path);
    bool saved = make_folders(whole.text) && cli_folder_check(folder);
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
