/* A line on standard error that says what long work is doing, and for how long it has. It shows
 * only on a terminal, and only after half a second. */
#ifndef LONNX_CLI_PROGRESS_H
#define LONNX_CLI_PROGRESS_H

/* Starts the line, or changes its text. */
void cli_progress(const char *stage);

/* Wipes the line. Call it before printing anything. */
void cli_progress_end(void);

#endif
