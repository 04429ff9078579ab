/* What differs from system to system. system/ has a file for each kind. */
#pragma once

#include <Python.h> /* It chooses the system's features, and so comes first. */

/* Until it is released, SIGINT goes to its former handler, and then to this one. */
void core_catch_sigint(void (*afterwards)(void));
void core_release_sigint(void);
