/* A model, a context and their inputs. A function that returns false has printed why. */
#pragma once

#include "command.h"

typedef struct cli_input {
    lnx_tensor *tensor; /* NULL until the input is given. */
    void *data;         /* Freed with the tensor that wraps it. */
} cli_input;

typedef struct cli_session {
    lnx_model *model;
    lnx_context *context;
    cli_input *inputs;              /* The model's inputs, and then its overridable initializers. */
    size_t input_count, port_count; /* port_count includes the overridable initializers. */
    char *const *arguments;         /* What the inputs were loaded from. */
    size_t argument_count;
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

/* Makes up every input that the session lacks: seeded values in [-1, 1] for floats of 16 bits or
 * more, and zeros otherwise. An input with no given shape has size 1 in each free dimension. */
bool cli_make_up_inputs(cli_session *session, const lnx_input_shape *shapes, size_t shape_count);

bool cli_session_run(cli_session *session);

/* Whether both paths lead to one file, by whatever spelling or link. */
bool cli_is_same_file(const char *a, const char *b);

/* A source is a file of the model or of an input. Gives the one that path leads to, or NULL. */
const char *cli_find_source(const cli_session *session, const char *path);

/* Refuses a path that leads to a source. */
bool cli_may_write(const cli_session *session, const char *path);
