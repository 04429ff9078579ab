/* A .pb file, as a tensor and as each kind of container. */
#include "fuzz.h"
#include "round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const lnx_port tensor = {.type = {LNX_FLOAT32, LNX_ANY_RANK}};
    const lnx_port pair[] = {{.type = {LNX_INT64, 1}}, {.type = {LNX_FLOAT32, 1}}};
    const lnx_port named_pair[] = {{.type = {LNX_STRING, 1}}, pair[1]};
    const lnx_port sequence = {.type = {LNX_SEQUENCE, 1}, .items = &tensor};
    const lnx_port map = {.type = {LNX_MAP, 1}, .items = pair};
    const lnx_port ports[] = {tensor,
                              sequence,
                              map,
                              {.type = {LNX_MAP, 1}, .items = named_pair},
                              {.type = {LNX_SEQUENCE, 1}, .items = &map},
                              {.type = {LNX_OPTIONAL, 1}, .items = &tensor},
                              {.type = {LNX_OPTIONAL, 1}, .items = &sequence}};
    const char *path = scratch_file("input", data, size);
    for (size_t i = 0; i < LNX_COUNT_OF(ports); i++)
        check_round_trip(path, &ports[i], LNX_FORMAT_PB);
    return 0;
}
