/* A line on standard error that shows the stage of long work and its elapsed time. It appears only
 * on a terminal, and only after half a second. */
#pragma once

/* Starts the line, or changes its text. */
void cli_progress(const char *stage);

/* Shows a bar at once, for a stage of which a share from 0 to 1 is done. */
void cli_progress_bar(const char *stage, double done);

/* Wipes the line. Call it before printing anything. */
void cli_progress_end(void);
