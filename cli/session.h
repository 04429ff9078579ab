/* A model, a context and their inputs. A function that returns false has printed why. */
#pragma once

#include <lonnx/lonnx.h>
#include <stdbool.h>

typedef struct cli_input {
    lnx_tensor *tensor; /* NULL until the input is given. */
    void *data;         /* Freed with the tensor that wraps it. */
} cli_input;

typedef struct cli_session {
    lnx_model *model;
    lnx_context *context;
    cli_input *inputs;              /* The model's inputs, and then its overridable initializers. */
    size_t input_count, port_count; /* port_count includes the overridable initializers. */
} cli_session;

/* Close the session whether or not this succeeds. */
bool cli_session_open(cli_session *session, const char *path, const lnx_options *settings);
void cli_session_close(cli_session *session);

const lnx_port *cli_session_port(const cli_session *session, size_t index);
const char *cli_session_name(const cli_session *session, size_t index);

/* The index of the port with this name, or port_count. */
size_t cli_session_find_input(const cli_session *session, const char *name, size_t length);

/* Hands inputs[index] to the context. A refusal starts with the origin, such as a file's name. */
bool cli_session_set_input(cli_session *session, size_t index, const char *origin);

/* Loads arguments of the form [NAME=]FILE. Without NAME, a file goes by the name that it holds, or
 * else by the number in input_N. The rest fill the other ports in order. */
bool cli_session_load_inputs(cli_session *session, char *const *arguments, size_t count);

bool cli_session_run(cli_session *session);
