/* Gathers the statistics of each channel in one pass over the batches. */
#pragma once

#include "quantize/int8/placement.h"
#include "quantize/job.h"

/* Gives an entry for each point, in the job's arena. Only the rounded points are observed. */
lnx_status lnx_calibrate(lnx_quantize_job *job, lnx_draft *draft, const lnx_placement *placement,
                         lnx_statistics **out, lnx_error *error);

static inline double lnx_channel_mean(const lnx_statistics *s, size_t channel)
{
    return s->channels[channel].sum / s->count;
}

double lnx_channel_variance(const lnx_statistics *s, size_t channel);
