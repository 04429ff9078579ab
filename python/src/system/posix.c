#include "../system.h"

#include <signal.h>

static struct sigaction former_action;
static void (*listener)(void);

static void on_interrupt(int number, siginfo_t *info, void *state)
{
    if (former_action.sa_handler == SIG_IGN)
        return;
    if (former_action.sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (former_action.sa_flags & SA_SIGINFO) {
        former_action.sa_sigaction(number, info, state);
    } else {
        former_action.sa_handler(number);
    }
    listener();
}

void core_catch_sigint(void (*afterwards)(void))
{
    listener = afterwards;
    sigaction(
        SIGINT,
        &(struct sigaction){.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK},
        &former_action);
}

void core_release_sigint(void)
{
    sigaction(SIGINT, &former_action, NULL);
}
