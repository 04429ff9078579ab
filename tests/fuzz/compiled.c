/* A .lnx file as it is, and again with its checksums forged, through to its runs. */
#include "check.h"
#include "exercise.h"
#include "forge.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lnx_options *options = tight_options();
    lnx_error error = {""};
    lnx_model *model;
    is_success(lnx_model_open_memory(data, size, options, &model, &error), &error);
    lnx_model_close(model);

    const char *path = scratch_path("forged");
    lnx_file forged;
    seal((lnx_bytes){data, size}, path);
    CHECK(!lnx_file_open(&forged, path, LNX_MAPPED, &error), "%s", error.message);
    /* From memory, each section gets an allocation of its own for the sanitizer to guard. */
    if (is_success(
            lnx_model_open_memory(forged.bytes.data, forged.bytes.size, options, &model, &error),
            &error) &&
        !lnx_model_recompiled(model))
        exercise(model, choice_for(data, size));
    lnx_model_close(model);
    lnx_file_close(&forged);
    remove(path);
    lnx_options_destroy(options);
    return 0;
}

/* Mostly changes a few bytes of the plan, and keeps every section in its place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    static const lnx_section_kind kinds[] = {
        LNX_SECTION_PLAN, LNX_SECTION_PLAN,      LNX_SECTION_PLAN,  LNX_SECTION_PLAN,
        LNX_SECTION_PLAN, LNX_SECTION_CONSTANTS, LNX_SECTION_PACKED};
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 8, 12, 13, 64, -1, -2, INT32_MAX, INT32_MIN};
    lnx_bytes section =
        find_section((lnx_bytes){data, size}, kinds[(size_t)rand_r(&seed) % LNX_COUNT_OF(kinds)]);
    if (section.size < 8 || rand_r(&seed) % 16 == 0)
        return LLVMFuzzerMutate(data, size, most);
    uint8_t *at = (uint8_t *)section.data + (size_t)rand_r(&seed) % (section.size - 7);
    for (int tries = rand_r(&seed) % 64; tries && !*at; tries--) /* Most zeros mean nothing. */
        at = (uint8_t *)section.data + (size_t)rand_r(&seed) % (section.size - 7);
    if (rand_r(&seed) % 3 == 0)
        *at += rand_r(&seed) % 2 ? 1 : -1;
    else if (rand_r(&seed) % 2)
        memcpy(at, &numbers[(size_t)rand_r(&seed) % LNX_COUNT_OF(numbers)], sizeof *numbers);
    else
        LLVMFuzzerMutate(at, 8, 8);
    return size;
}
