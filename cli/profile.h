/* Where a run's time goes. */
#pragma once

#include "session.h"

/* Prints each step's mean time over the profiled runs, then the total for each kernel. */
bool cli_print_profile(const lnx_context *context, size_t runs);

/* Prints each step's mean time over the profiled runs, as a JSON array. */
void cli_print_profile_json(const lnx_context *context, size_t runs);

/* Runs the model once, and writes its steps in the Trace Event format, which Perfetto opens. */
bool cli_trace_run(cli_session *session, const char *path);
