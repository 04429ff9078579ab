/* A folder with a file for each output of a run. A function that returns false has printed why. */
#pragma once

#include "session.h"

typedef struct cli_folder {
    const char *path;
    bool prefers_pb;
    const cli_session *session;
} cli_folder;

/* Whether the outputs can be saved without overwriting a source. */
bool cli_folder_check(const cli_folder *folder);

/* Creates the folder if need be, writes the outputs, and removes those of earlier runs. */
bool cli_folder_save(const cli_folder *folder);
