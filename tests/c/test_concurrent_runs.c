/* Threads share a model and its pool, and change shapes from run to run, while one more cancels
 * runs at random. A run that ends must give what it gives alone. Also for ThreadSanitizer.
 *
 *     test_concurrent_runs [MODEL...] */
#include <stdatomic.h>

#include "check.h"
#include "exercise.h"
#include "os/native_threads.h"
#include "os/system.h"

enum { THREADS = 4, CASES = 8 };

typedef struct race {
    const char *path;
    lnx_model *model;
    size_t runs;
    bool is_random;
    made_inputs inputs[CASES];
    bool is_made[CASES];
    lnx_status statuses[CASES];
    uint64_t digests[CASES];
    lnx_context *contexts[THREADS];
    atomic_uint started, finished;
} race;

static atomic_size_t success_count;

static void run_cases(void *argument)
{
    race *r = argument;
    unsigned seed = r->started++;
    lnx_context *context = r->contexts[seed];
    for (size_t run = 0; run < r->runs; run++) {
        size_t which = random_below(&seed, CASES);
        lnx_error error = {""};
        uint64_t digest = 0;
        if (!r->is_made[which])
            continue;
        lnx_status status = run_on(context, r->model, &r->inputs[which], &digest, &error);
        if (status == LNX_CANCELLED) {
            lnx_context_set_cancelled(context, 0);
            continue;
        }
        CHECK(status == r->statuses[which] && (digest == r->digests[which] || r->is_random),
              "%s gives another result on case %zu. %s", r->path, which, error.message);
        success_count += status == LNX_OK;
    }
    r->finished++;
}

static void try_model(const char *path, const lnx_options *options, size_t runs)
{
    race r = {.path = path, .runs = runs};
    lnx_error error;
    lnx_context *alone;
    CHECK(!lnx_model_open(path, options, &r.model, &error) &&
              !lnx_context_create(r.model, &alone, &error),
          "%s", error.message);
    r.is_random = is_random(r.model);
    for (unsigned i = 0; i < CASES; i++)
        if ((r.is_made[i] = make_inputs(&r.inputs[i], r.model, 2 * i)))
            r.statuses[i] = run_on(alone, r.model, &r.inputs[i], &r.digests[i], NULL);
    lnx_context_destroy(alone);

    lnx_thread threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(!lnx_context_create(r.model, &r.contexts[i], &error), "%s", error.message);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(lnx_thread_start(&threads[i], run_cases, &r), "no thread");
    while (r.finished < THREADS) {
        lnx_sleep(0.002);
        if (one_in(4))
            lnx_context_set_cancelled(r.contexts[0], 1);
    }
    for (size_t i = 0; i < THREADS; i++)
        lnx_thread_join(&threads[i]);
    for (size_t i = 0; i < THREADS; i++)
        lnx_context_destroy(r.contexts[i]);
    for (size_t i = 0; i < CASES; i++)
        free_inputs(&r.inputs[i]);
    lnx_model_close(r.model);
}

int main(int argc, char **argv)
{
    lnx_options *options = tight_options();
    lnx_options_set_limit(options, LNX_LIMIT_TIME, 0, NULL);
    lnx_options_set_threads(options, 3);
    for (int i = 1; i < argc; i++)
        try_model(argv[i], options, 12);
    if (argc == 1)
        try_model(DIGITS_MODEL, options, 300);
    lnx_options_destroy(options);
    printf("%zu runs agreed\n", (size_t)success_count);
    CHECK(success_count, "nothing ran");
    return 0;
}
