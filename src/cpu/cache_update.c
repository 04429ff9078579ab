/* cache_update, with the cache's heads shared between threads. */
#include "ops/nn/cache_update.h"

#include "cpu/parallel.h"

static void update_slabs(const void *update, size_t first, size_t end, size_t worker)
{
    (void)worker;
    for (size_t slab = first; slab < end; slab++)
        lnx_update_slab(update, slab);
}

static lnx_status run_update(const lnx_job *job)
{
    lnx_cache_update update;
    LNX_TRY(lnx_call_cache_update(&job->call, &update));
    const lnx_tensor *storage = job->storages[LNX_UPDATE_CACHE];
    update.is_in_place = storage;
    if (storage)
        update.stride = (size_t)storage->dims[lnx_call_axis(&job->call)] * update.row;
    const size_t written = storage ? update.size - update.old + update.added : update.size;
    lnx_for_ranges(job, update.slabs, written, update_slabs, &update);
    return LNX_OK;
}

const lnx_executor lnx_cache_update_executor = {.name = "copy",
                                                .op = &lnx_op_cache_update,
                                                .matches = lnx_takes_whole_bytes,
                                                .takes_storage = LNX_BITS(LNX_UPDATE_CACHE),
                                                .run = run_update};
