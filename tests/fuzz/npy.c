/* A .npy file. */
#include "fuzz.h"
#include "round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_round_trip(scratch_file("input", data, size), &(lnx_port){0}, LNX_FORMAT_NPY);
    return 0;
}
