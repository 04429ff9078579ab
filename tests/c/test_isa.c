/* The table of instruction sets. */
#include <string.h>

#include "check.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lowbit.h"

/* Every field is a pointer or a size, so one that the table leaves out is a word of zeros. */
static void check_complete(const lnx_kernels *kernels)
{
    uintptr_t fields[sizeof *kernels / sizeof(uintptr_t)];
    memcpy(fields, kernels, sizeof fields);
    for (size_t i = 0; i < LNX_COUNT_OF(fields); i++)
        CHECK(fields[i], "field %zu of lnx_kernels is missing from templates/table.h", i);
}

int main(void)
{
    const lnx_kernels *kernels, *best = NULL, *chosen;
    for (size_t i = 0; (kernels = lnx_usable_kernels(i)); i++) {
        check_complete(kernels);
        /* The epilogue is compiled for TILE_VECTORS, which is the width of the low-bit config. */
        CHECK(lnx_max(kernels->floats->vectors, kernels->bytes->vectors) <=
                  kernels->lowbit_floats->config->vectors,
              "a config of %s is wider than its epilogue", kernels->name);
        CHECK(lnx_choose_kernels(kernels->name, &chosen, NULL) == LNX_OK && chosen == kernels,
              "%s is not chosen by its name", kernels->name);
        best = kernels;
    }
    CHECK(lnx_choose_kernels(NULL, &chosen, NULL) == LNX_OK && chosen == best, "not the best set");
    return 0;
}
