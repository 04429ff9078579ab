/* Decides which input each file on the command line is for. */
#include "print.h"
#include "session.h"
#include "system.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define NO_NUMBER SIZE_MAX

typedef struct binding {
    cli_session *session;
    const char **paths; /* The file for each port, or NULL. */
    const char **rest;  /* The files that have no port yet, in order. */
    size_t rest_count;
} binding;

static bool is_free(const binding *b, size_t index)
{
    return index < b->session->port_count && !b->paths[index];
}

static bool bind_to(binding *b, size_t index, const char *path)
{
    if (b->paths[index])
        return cli_refuse("input \"%s\" is given twice, by %s and %s: write NAME=FILE to choose",
                          cli_session_name(b->session, index), b->paths[index], path);
    b->paths[index] = path;
    return true;
}

/* Both parts of NAME=FILE may hold an '='. */
static bool bind_argument(binding *b, const char *argument)
{
    for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '=')) {
        size_t index = cli_session_find_input(b->session, argument, (size_t)(sign - argument));
        if (index < b->session->port_count)
            return bind_to(b, index, sign + 1);
    }
    if (strchr(argument, '=') && !cli_get_facts(argument, &(cli_file_facts){0}))
        return cli_refuse("%s: no such file, and the model has no input \"%.*s\"", argument,
                          (int)strcspn(argument, "="), argument);
    bool is_bound = false;
    for (size_t i = 0; i < b->session->port_count; i++) {
        if (!lnx_port_is_in(cli_session_port(b->session, i), argument))
            continue;
        if (!bind_to(b, i, argument))
            return false;
        is_bound = true;
    }
    if (is_bound)
        return true;
    const lnx_port *port = lnx_model_input_named_in(b->session->model, argument);
    if (port)
        return bind_to(
            b, cli_session_find_input(b->session, lnx_port_name(port), strlen(lnx_port_name(port))),
            argument);
    b->rest[b->rest_count++] = argument;
    return true;
}

/* ---- Files called input_N ---- */

static size_t number_of(const char *path)
{
    const char *name = cli_file_name(path), *digits = name + strlen("input_");
    if (strncmp(name, "input_", strlen("input_")) != 0 || !isdigit((unsigned char)*digits))
        return NO_NUMBER;
    char *end;
    size_t number = strtoull(digits, &end, 10);
    return !*end || *end == '.' ? number : NO_NUMBER;
}

/* How the N of input_N picks a port. The whole name is tried first, since Keras calls its inputs
 * input_1, input_2 and so on, in any order. */
typedef enum numbering { AS_NAMES, FROM_0, FROM_1 } numbering;

static size_t numbered_port(const binding *b, const char *path, numbering how)
{
    if (how == AS_NAMES)
        return cli_session_find_input(b->session, cli_file_name(path),
                                      strcspn(cli_file_name(path), "."));
    return number_of(path) - (how == FROM_1);
}

/* Each numbered file needs a free port of its own, and may override an initializer only if the
 * other files suffice for the inputs. */
static bool fits(const binding *b, numbering how)
{
    size_t unfilled = 0, others = 0;
    bool overrides = false;
    for (size_t i = 0; i < b->session->input_count; i++)
        unfilled += is_free(b, i);
    for (size_t i = 0; i < b->rest_count; i++) {
        if (number_of(b->rest[i]) == NO_NUMBER) {
            others++;
            continue;
        }
        const size_t index = numbered_port(b, b->rest[i], how);
        if (!is_free(b, index))
            return false;
        for (size_t j = 0; j < i; j++)
            if (number_of(b->rest[j]) == number_of(b->rest[i]))
                return false;
        overrides |= index >= b->session->input_count;
        unfilled -= index < b->session->input_count;
    }
    return !overrides || others >= unfilled;
}

/* File numbers that match no inputs may count samples, and the files are then taken in order. If
 * the numbers descend, that order probably comes from a glob, and is refused. */
static bool check_ascending(const binding *b)
{
    const char *before = NULL;
    for (size_t i = 0; i < b->rest_count; i++) {
        if (number_of(b->rest[i]) == NO_NUMBER)
            continue;
        if (before && number_of(before) > number_of(b->rest[i]))
            return cli_refuse("%s comes before %s, and the files' numbers do not match the model's "
                              "%zu inputs: write NAME=FILE to choose",
                              before, b->rest[i], b->session->input_count);
        before = b->rest[i];
    }
    return true;
}

static bool bind_numbered(binding *b)
{
    numbering how = AS_NAMES;
    while (how <= FROM_1 && !fits(b, how))
        how++;
    if (how > FROM_1)
        return check_ascending(b);
    const size_t count = b->rest_count;
    b->rest_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (number_of(b->rest[i]) == NO_NUMBER)
            b->rest[b->rest_count++] = b->rest[i];
        else
            b->paths[numbered_port(b, b->rest[i], how)] = b->rest[i];
    }
    return true;
}

/* ---- The other files ---- */

static bool bind_in_order(binding *b)
{
    const size_t count = b->session->port_count;
    for (size_t i = 0, index = 0; i < b->rest_count; i++) {
        while (index < count && !is_free(b, index))
            index++;
        if (index == count)
            return cli_refuse("%s: too many inputs, the model takes %zu", b->rest[i], count);
        b->paths[index] = b->rest[i];
    }
    return true;
}

static bool load(cli_session *session, size_t index, const char *path)
{
    lnx_error error;
    const lnx_port *port = cli_session_port(session, index);
    return cli_check(lnx_port_load(port, path, &session->inputs[index].tensor, &error), &error) &&
           cli_session_set_input(session, index, path);
}

bool cli_session_load_inputs(cli_session *session, char *const *arguments, size_t count)
{
    const char **paths = calloc(session->port_count + count + 1, sizeof *paths);
    if (!paths)
        return cli_refuse("out of memory");
    session->arguments = arguments;
    session->argument_count = count;
    binding b = {session, paths, paths + session->port_count, 0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = bind_argument(&b, arguments[i]);
    done = done && bind_numbered(&b) && bind_in_order(&b);
    for (size_t i = 0; done && i < session->port_count; i++)
        done = !paths[i] || load(session, i, paths[i]);
    free(paths);
    return done;
}
