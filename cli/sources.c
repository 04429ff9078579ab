/* The files that a session reads, and so must not damage. */
#include "print.h"
#include "session.h"
#include "system.h"

#include <string.h>

bool cli_is_same_file(const char *a, const char *b)
{
    cli_file_facts x, y;
    return cli_get_facts(a, &x) && cli_get_facts(b, &y) && x.device == y.device &&
           x.inode == y.inode;
}

/* Both NAME and FILE may hold an '=', so the text after each '=' is tried as the file. */
static const char *find_in_argument(const char *argument, const char *path)
{
    if (cli_is_same_file(argument, path))
        return argument;
    for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '='))
        if (cli_is_same_file(sign + 1, path))
            return sign + 1;
    return NULL;
}

const char *cli_find_source(const cli_session *session, const char *path)
{
    const char *source;
    for (size_t i = 0; (source = lnx_model_file(session->model, i)); i++)
        if (cli_is_same_file(source, path))
            return source;
    for (size_t i = 0; !source && i < session->argument_count; i++)
        source = find_in_argument(session->arguments[i], path);
    return source;
}

bool cli_may_write(const cli_session *session, const char *path)
{
    const char *source = cli_find_source(session, path);
    return !source || cli_refuse("writing %s would overwrite the input %s: choose another output",
                                 path, source);
}
