/* All that the command needs beyond ISO C and getopt_long. system/ has a file for each kind of
 * system. Paths are UTF-8 on Windows. A function that returns false leaves the cause in errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The command's own main, which the system's entry point calls. */
int cli_main(int argc, char **argv);

/* The characters that stand between the parts of a path. */
extern const char cli_separators[];

/* What follows the path's last separator. */
static inline const char *cli_file_name(const char *path)
{
    for (const char *separator; (separator = strpbrk(path, cli_separators));)
        path = separator + 1;
    return path;
}

typedef struct cli_file_facts {
    uint64_t device, inode; /* Equal for all paths that lead to one file. */
    bool is_regular, is_folder;
} cli_file_facts;

/* Follows links. */
bool cli_get_facts(const char *path, cli_file_facts *out);

bool cli_make_folder(const char *path);
bool cli_remove_file(const char *path);

/* Gives visit each name in the folder, in any order and with "." and "..", until it returns false.
 * Fails only if the folder cannot be listed. */
bool cli_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user);

/* Gives the bytes that print puts in the stream, for the caller to free, or NULL for a failure. */
char *cli_capture(void (*print)(FILE *stream, const void *user), const void *user, size_t *size);

/* Milliseconds on a clock that never goes back. */
double cli_now_ms(void);

/* Whether standard error is a terminal that obeys escape sequences. */
bool cli_has_terminal(void);

enum { CLI_TICK_MS = 500 };

/* Has another thread call tick at that interval. There is one ticker at a time. */
bool cli_start_ticker(void (*tick)(void));
/* Returns when the last tick has ended. */
void cli_stop_ticker(void);
