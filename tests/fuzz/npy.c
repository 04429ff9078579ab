/* A .npy file, or an .npz file, which is read for a name or for its only array. */
#include "fuzz.h"
#include "round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *name = choice_for(data, size) % 2 ? "x" : NULL;
    check_round_trip(scratch_file("input", data, size), &(lnx_port){.name = name}, LNX_FORMAT_NPY);
    return 0;
}
