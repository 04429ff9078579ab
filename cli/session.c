#include "session.h"

#include "print.h"
#include "progress.h"

#include <stdlib.h>
#include <string.h>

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

    session->input_count = lnx_model_input_count(session->model);
    size_t count = session->input_count + lnx_model_overridable_count(session->model);
    session->inputs = calloc(count, sizeof *session->inputs);
    if (count && !session->inputs)
        return cli_refuse("out of memory");
    session->port_count = count;
    return true;
}

void cli_session_close(cli_session *session)
{
    lnx_context_destroy(session->context);
    lnx_model_close(session->model);
    for (size_t i = 0; i < session->port_count; i++) {
        lnx_tensor_destroy(session->inputs[i].tensor);
        free(session->inputs[i].data);
    }
    free(session->inputs);
}

const lnx_port *cli_session_port(const cli_session *session, size_t index)
{
    return index < session->input_count
               ? lnx_model_input(session->model, index)
               : lnx_model_overridable(session->model, index - session->input_count);
}

const char *cli_session_name(const cli_session *session, size_t index)
{
    return lnx_port_name(cli_session_port(session, index));
}

size_t cli_session_find_input(const cli_session *session, const char *name, size_t length)
{
    for (size_t i = 0; i < session->port_count; i++) {
        const char *candidate = cli_session_name(session, i);
        if (strlen(candidate) == length && memcmp(candidate, name, length) == 0)
            return i;
    }
    return session->port_count;
}

bool cli_session_set_input(cli_session *session, size_t index, const char *origin)
{
    lnx_error error;
    lnx_status status = lnx_context_set_input(session->context, cli_session_name(session, index),
                                              session->inputs[index].tensor, &error);
    return status == LNX_OK || cli_refuse("%s: %s", origin, error.message);
}

bool cli_session_run(cli_session *session)
{
    lnx_error error;
    return cli_check(lnx_context_run(session->context, &error), &error);
}
