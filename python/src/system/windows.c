/* The extension must share Python's C runtime, UCRT, since each runtime has its own handlers. */
#include "../system.h"

#include <signal.h>

static void (*former_handler)(int), (*listener)(void);

/* Windows resets a handler before it calls it. */
static void on_interrupt(int number)
{
    if (former_handler == SIG_DFL)
        raise(number);
    else if (former_handler != SIG_IGN)
        former_handler(number);
    signal(number, on_interrupt);
    if (former_handler != SIG_IGN)
        listener();
}

void core_catch_sigint(void (*afterwards)(void))
{
    listener = afterwards;
    former_handler = signal(SIGINT, on_interrupt);
}

void core_release_sigint(void)
{
    signal(SIGINT, former_handler);
}
