/* Measuring time, and waiting. */
#pragma once

/* Seconds on a clock that never goes back. */
double lnx_now(void);

/* Suspends the calling thread, for less than a second. A signal may wake it early. */
void lnx_sleep(double seconds);
