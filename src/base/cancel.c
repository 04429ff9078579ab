#include "base/cancel.h"

#include "base/error.h"
#include "os/system.h"

void lnx_cancel_reset(lnx_cancel_token *cancel)
{
    cancel->has_stopped = false;
    cancel->deadline = cancel->seconds != 0 ? lnx_now() + cancel->seconds : 0;
    cancel->work = cancel->next_check = cancel->polled_work = 0;
}

static bool is_late(const lnx_cancel_token *cancel)
{
    return cancel->deadline != 0 && lnx_now() > cancel->deadline;
}

bool lnx_is_cancelled(lnx_cancel_token *cancel)
{
    if (cancel && (cancel->is_cancelled || is_late(cancel)))
        cancel->has_stopped = true;
    return cancel && cancel->has_stopped;
}

lnx_status lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error)
{
    if (cancel->max_work && cancel->work > cancel->max_work)
        cancel->has_stopped = true;
    if (!lnx_is_cancelled(cancel)) {
        cancel->next_check = cancel->max_work ? cancel->max_work : cancel->work + LNX_POLL_INTERVAL;
        return LNX_OK;
    }
    if (is_late(cancel))
        return lnx_fail(error, LNX_CANCELLED, "the run passed its time limit of %g s",
                        cancel->seconds);
    return lnx_fail(error, LNX_CANCELLED, "the run was cancelled");
}
