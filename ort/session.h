/* A session: a model, and the contexts that its runs take turns with. */
#pragma once

#include "profile.h"
#include "session_options.h"

typedef struct ort_runner {
    lnx_context *context;
    struct ort_runner
        *next; /* Among a session's idle runners, or the running ones of RunOptions. */
} ort_runner;

struct OrtSession {
    atomic_size_t references; /* The caller's, and one for each thread of RunAsync. */
    lnx_model *model;
    OrtSessionOptions *options; /* Keeps the weights that the model borrows. */
    ort_profile profile;
    /* The library's lock guards the rest. */
    ort_runner *idle;
    struct ort_task *first_task, *last_task; /* The calls of RunAsync that have not started. */
    size_t worker_count;
};

/* Takes an idle runner, or makes one. */
OrtStatus *ort_runner_acquire(OrtSession *session, ort_runner **out);

/* Makes the runner idle. With shrinks, all idle runners give their memory back to the system. */
void ort_runner_release(OrtSession *session, ort_runner *runner, bool shrinks);

/* An input, or an overridable initializer, whose indices follow. NULL for one out of range. */
const lnx_port *ort_input(const lnx_model *model, size_t index);

/* These give the index of a name, and try the guess first. */
OrtStatus *ort_find_input(const lnx_model *model, const char *name, size_t guess, size_t *out);
OrtStatus *ort_find_output(const lnx_model *model, const char *name, size_t guess, size_t *out);
