/* Changes bytes in the disposable part of a compiled file, and opens and runs what then passes for
 * a plan. It is the seeded, quick form of tests/fuzz/compiled.c.
 *
 *     test_crafted_plans [MODEL] */
#include "check.h"
#include "exercise.h"
#include "forge.h"

enum { TRIALS = 1000 };

/* Most bytes are zeros that mean nothing, so places near others are preferred. */
static void mutate(uint8_t *data, size_t size, unsigned *seed)
{
    size_t at = random_below(seed, size);
    for (size_t tries = random_below(seed, 12); tries && !data[at]; tries--)
        at = random_below(seed, size);
    at = lnx_min(at + (random_below(seed, 3) ? 0 : random_below(seed, 9)), size - 1);
    const size_t values[] = {0, data[at] + 1U, data[at] - 1U, random_below(seed, 64),
                             random_below(seed, 256)};
    if (random_below(seed, 8))
        data[at] = (uint8_t)values[random_below(seed, LNX_COUNT_OF(values))];
    else
        memset(data + at, 0xff, lnx_min(size - at, 4 + 4 * random_below(seed, 2)));
}

/* Trial 0 changes nothing. */
static void forge(lnx_bytes original, unsigned trial, const char *path)
{
    unsigned seed = trial * 2654435761U;
    uint8_t *copy = malloc(original.size);
    CHECK(copy, "out of memory");
    lnx_bytes file = {memcpy(copy, original.data, original.size), original.size};
    for (size_t changes = trial ? 1 + random_below(&seed, 4) / 3 : 0; changes; changes--) {
        lnx_section_kind kind =
            LNX_SECTION_PLAN + (random_below(&seed, 8) ? 0 : 1 + random_below(&seed, 2));
        lnx_bytes section = find_section(file, kind);
        if (kind == LNX_SECTION_PACKED) /* Only its header steers anything. */
            section.size = lnx_min(section.size, LNX_CACHE_LINE);
        if (section.size)
            mutate((uint8_t *)section.data, section.size, &seed);
    }
    seal(file, path);
    free(copy);
}

int main(int argc, char **argv)
{
    const char *path = scratch_path("crafted.lnx");
    lnx_options *options = tight_options();
    lnx_error error;
    lnx_file original;
    CHECK(!lnx_compile_file(argc > 1 ? argv[1] : DIGITS_MODEL, path, NULL, &error) &&
              !lnx_file_open(&original, path, LNX_MAPPED, &error),
          "%s", error.message);
    size_t accepted = 0, runs = 0;
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        forge(original.bytes, trial, path);
        lnx_model *model;
        CHECK(!lnx_model_open(path, options, &model, &error), "trial %u: %s", trial, error.message);
        CHECK(trial || !lnx_model_recompiled(model), "%s", lnx_model_recompiled(model));
        if (!lnx_model_recompiled(model)) {
            accepted++;
            runs += exercise(model, trial % 4);
        }
        lnx_model_close(model);
    }
    CHECK(accepted > 1 && accepted < TRIALS && runs, "%zu plans were accepted, for %zu runs",
          accepted, runs);
    lnx_file_close(&original);
    lnx_options_destroy(options);
    return 0;
}
