/* A line on standard error that shows the stage of long work and its elapsed time. It appears only
 * on a terminal, and only after half a second. */
#pragma once

/* Starts the line, or changes its text. */
void cli_progress(const char *stage);

/* Wipes the line. Call it before printing anything. */
void cli_progress_end(void);
