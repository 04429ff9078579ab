#include "progress.h"

#include "system.h"

#include <stdatomic.h>
#include <stdio.h>

typedef struct label {
    char text[64];
} label;

static label current;
static atomic_flag is_current_busy = ATOMIC_FLAG_INIT; /* A lock, held only for a copy. */
static bool is_running;
static atomic_bool is_shown;
static atomic_size_t ticks;

static void copy_label(label *to, const label *from)
{
    while (atomic_flag_test_and_set(&is_current_busy))
        continue;
    *to = *from;
    atomic_flag_clear(&is_current_busy);
}

static void show(void)
{
    label shown;
    copy_label(&shown, &current);
    fprintf(stderr, "\r%s... %zu s\033[K", shown.text, ticks * CLI_TICK_MS / 1000);
    is_shown = true;
}

static void tick(void)
{
    ticks++;
    show();
}

void cli_progress(const char *stage)
{
    if (!cli_has_terminal())
        return;
    label next;
    snprintf(next.text, sizeof next.text, "%s", stage);
    copy_label(&current, &next);
    if (!is_running)
        is_running = cli_start_ticker(tick);
}

void cli_progress_bar(const char *stage, double done)
{
    static const char full[] = "####################";
    const int width = sizeof full - 1;
    label next;
    snprintf(next.text, sizeof next.text, "[%-*.*s] %3.0f%% %s", width, (int)(done * width), full,
             100 * done, stage);
    if (strcmp(next.text, current.text) == 0)
        return;
    cli_progress(next.text);
    if (is_running)
        show();
}

void cli_progress_end(void)
{
    if (!is_running)
        return;
    cli_stop_ticker();
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_running = false;
    is_shown = false;
    ticks = 0;
}
