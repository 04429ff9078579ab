#include "session.h"

#include "print.h"
#include "progress.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool cli_session_open(cli_session *session, const char *path, const lnx_options *settings)
{
    *session = (cli_session){0};
    lnx_error error;
    cli_progress("compiling");
    lnx_status status = lnx_model_open(path, settings, &session->model, &error);
    if (status == LNX_OK)
        status = lnx_context_create(session->model, &session->context, &error);
    if (!cli_check(status, &error))
        return false;
    if (lnx_model_recompiled(session->model))
        cli_refuse("note: %s was compiled again, since %s", path,
                   lnx_model_recompiled(session->model));

    size_t count = lnx_model_input_count(session->model);
    session->inputs = calloc(count, sizeof *session->inputs);
    if (count && !session->inputs)
        return cli_refuse("out of memory");
    session->input_count = count;
    return true;
}

void cli_session_close(cli_session *session)
{
    lnx_context_destroy(session->context);
    lnx_model_close(session->model);
    for (size_t i = 0; i < session->input_count; i++) {
        lnx_tensor_destroy(session->inputs[i].tensor);
        free(session->inputs[i].data);
    }
    free(session->inputs);
}

static const char *input_name(const cli_session *session, size_t index)
{
    return lnx_port_name(lnx_model_input(session->model, index));
}

size_t cli_session_find_input(const cli_session *session, const char *name, size_t length)
{
    for (size_t i = 0; i < session->input_count; i++) {
        const char *candidate = input_name(session, i);
        if (strlen(candidate) == length && memcmp(candidate, name, length) == 0)
            return i;
    }
    return session->input_count;
}

bool cli_session_set_input(cli_session *session, size_t index, const char *origin)
{
    lnx_error error;
    lnx_status status = lnx_context_set_input(session->context, input_name(session, index),
                                              session->inputs[index].tensor, &error);
    return status == LNX_OK || cli_refuse("%s: %s", origin, error.message);
}

/* The FILE of NAME=FILE, or NULL if the argument starts with no input's name. Both parts may hold
 * an '='. */
static const char *named_file(const cli_session *session, const char *argument, size_t *index)
{
    for (const char *sign = strchr(argument, '='); sign; sign = strchr(sign + 1, '=')) {
        *index = cli_session_find_input(session, argument, (size_t)(sign - argument));
        if (*index < session->input_count)
            return sign + 1;
    }
    return NULL;
}

static bool load_input(cli_session *session, size_t index, const char *path)
{
    if (session->inputs[index].tensor)
        return cli_refuse("input \"%s\" is given twice", input_name(session, index));
    lnx_error error;
    const lnx_port *port = lnx_model_input(session->model, index);
    return cli_check(lnx_port_load(port, path, &session->inputs[index].tensor, &error), &error) &&
           cli_session_set_input(session, index, path);
}

static bool load_next_input(cli_session *session, const char *path)
{
    if (strchr(path, '=') && access(path, F_OK) != 0)
        return cli_refuse("%s: no such file, and the model has no input \"%.*s\"", path,
                          (int)strcspn(path, "="), path);
    for (size_t i = 0; i < session->input_count; i++) {
        if (!session->inputs[i].tensor)
            return load_input(session, i, path);
    }
    return cli_refuse("%s: too many inputs, the model takes %zu", path, session->input_count);
}

bool cli_session_load_inputs(cli_session *session, char *const *arguments, size_t count)
{
    size_t index;
    for (size_t i = 0; i < count; i++) {
        const char *path = named_file(session, arguments[i], &index);
        if (path && !load_input(session, index, path))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!named_file(session, arguments[i], &index) && !load_next_input(session, arguments[i]))
            return false;
    }
    return true;
}

bool cli_session_run(cli_session *session)
{
    lnx_error error;
    return cli_check(lnx_context_run(session->context, &error), &error);
}
