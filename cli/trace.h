/* Traces in the Trace Event format, which Perfetto opens. */
#ifndef LONNX_CLI_TRACE_H
#define LONNX_CLI_TRACE_H

#include "session.h"

/* Runs the model once, and writes an event for each step. */
bool cli_trace_run(cli_session *session, const char *path);

#endif
