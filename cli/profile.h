/* Where a run's time goes. */
#ifndef LONNX_CLI_PROFILE_H
#define LONNX_CLI_PROFILE_H

#include "session.h"

/* Prints each step's mean time over the profiled runs, then the total for each kernel. */
bool cli_print_profile(const cli_session *session, size_t runs);

/* The same steps as a JSON array. */
void cli_print_profile_json(const cli_session *session, size_t runs);

#endif
