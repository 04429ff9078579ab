#include "run_options.h"

#include <stdlib.h>

OrtStatus *CreateRunOptions(OrtRunOptions **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return ort_no_memory();
    (*out)->severity = -1; /* It stands for that of the session. */
    return NULL;
}

void ReleaseRunOptions(OrtRunOptions *options)
{
    if (!options)
        return;
    free(options->tag);
    free(options->profile_prefix);
    ort_pairs_clear(&options->config);
    free(options);
}

/* ---- Termination ---- */

void ort_run_options_enter(OrtRunOptions *options, ort_runner *runner)
{
    ort_lock();
    runner->next = options->running;
    options->running = runner;
    lnx_context_set_cancelled(runner->context, options->is_terminated);
    ort_unlock();
}

void ort_run_options_leave(OrtRunOptions *options, ort_runner *runner)
{
    ort_lock();
    ort_runner **link = &options->running;
    while (*link != runner)
        link = &(*link)->next;
    *link = runner->next;
    ort_unlock();
    lnx_context_set_cancelled(runner->context, false);
}

OrtStatus *RunOptionsSetTerminate(OrtRunOptions *options)
{
    ort_lock();
    options->is_terminated = true;
    for (const ort_runner *runner = options->running; runner; runner = runner->next)
        lnx_context_set_cancelled(runner->context, true);
    ort_unlock();
    return NULL;
}

/* A run that has been cancelled stays so, since its step may have stopped halfway. */
OrtStatus *RunOptionsUnsetTerminate(OrtRunOptions *options)
{
    ort_lock();
    options->is_terminated = false;
    ort_unlock();
    return NULL;
}

/* ---- Settings ---- */

OrtStatus *AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value)
{
    return ort_configure(&options->config, key, value);
}

const char *GetRunConfigEntry(const OrtRunOptions *options, const char *key)
{
    return GetKeyValue(&options->config, key);
}

OrtStatus *RunOptionsEnableProfiling(OrtRunOptions *options, const ORTCHAR_T *prefix)
{
    return ort_set_path(&options->profile_prefix, prefix);
}

OrtStatus *RunOptionsDisableProfiling(OrtRunOptions *options)
{
    return ort_set_path(&options->profile_prefix, NULL);
}

/* The settings of the log are kept only to be read back. */

OrtStatus *RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level)
{
    options->verbosity = level;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out)
{
    *out = options->verbosity;
    return NULL;
}

OrtStatus *RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level)
{
    options->severity = level;
    return NULL;
}

OrtStatus *RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out)
{
    *out = options->severity;
    return NULL;
}

OrtStatus *RunOptionsSetRunTag(OrtRunOptions *options, const char *tag)
{
    return tag ? ort_set_text(&options->tag, tag) : NULL;
}

OrtStatus *RunOptionsGetRunTag(const OrtRunOptions *options, const char **out)
{
    *out = options->tag ? options->tag : "";
    return NULL;
}
