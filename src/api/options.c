#include <stdlib.h>

#include "api/handles.h"

const char *lnx_version(void)
{
    return LNX_VERSION;
}

lnx_status lnx_options_create(lnx_options **out, lnx_error *error)
{
    *out = calloc(1, sizeof **out);
    return *out ? LNX_OK : lnx_no_memory(error);
}

void lnx_options_destroy(lnx_options *options)
{
    if (options)
        lnx_plugins_free(&options->plugins);
    free(options);
}

void lnx_options_set_threads(lnx_options *options, size_t threads)
{
    options->threads = threads;
}

void lnx_options_set_reference(lnx_options *options, int reference)
{
    options->reference = reference;
}
