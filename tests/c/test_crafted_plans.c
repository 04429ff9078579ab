/* Changes bytes in the disposable part of compiled files, and opens and runs what then passes for
 * a plan. The checksums that would refuse such bytes are bypassed, as a forger would redo them.
 *
 *     test_crafted_plans [TRIALS MODEL...]
 *
 * It finds more in a build with -fsanitize=address. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/handles.h"
#include "base/element.h"
#include "check.h"
#include "file/stored.h"

enum { MOST_INPUT_ELEMENTS = 1 << 18, PATIENCE_US = 200000 };

typedef struct progress {
    size_t trial, accepted, completed;
} progress;

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* Most bytes are zeros that mean nothing, so places near others are preferred. */
static void mutate(uint8_t *data, size_t size, unsigned *seed)
{
    size_t at = below(seed, size);
    for (size_t tries = below(seed, 12); tries && !data[at]; tries--)
        at = below(seed, size);
    at = lnx_min(at + (below(seed, 3) ? 0 : below(seed, 9)), size - 1);
    const size_t values[] = {0, data[at] + 1U, data[at] - 1U, below(seed, 64), below(seed, 256)};
    if (below(seed, 8))
        data[at] = (uint8_t)values[below(seed, LNX_COUNT_OF(values))];
    else
        memset(data + at, 0xff, lnx_min(size - at, 4 + 4 * below(seed, 2)));
}

static bool run(const lnx_stored *stored, unsigned *seed)
{
    lnx_arena arena = {0};
    lnx_workspace workspace = {.kernels = stored->kernels};
    lnx_frame frame;
    bool ran = lnx_frame_init(&frame, stored->plan, &workspace, &arena, NULL) == LNX_OK;
    for (size_t i = 0; ran && i < stored->module->graph.input_count; i++) {
        lnx_tensor x = stored->inputs[i].type;
        if (x.rank < 0)
            lnx_set_unknown_shape(&x, (int)below(seed, 5));
        for (int axis = 0; axis < x.rank; axis++)
            x.dims[axis] = x.dims[axis] < 0 ? 1 + (int64_t)below(seed, 3) : x.dims[axis];
        ran = !lnx_tensor_check_size(&x, NULL) && lnx_tensor_count(&x) <= MOST_INPUT_ELEMENTS;
        x.data = ran ? lnx_arena_alloc(&arena, lnx_tensor_bytes(&x), 1) : NULL;
        for (size_t j = 0; ran && lnx_dtype_in(x.dtype, LNX_SCALARS) && j < lnx_tensor_count(&x);
             j++)
            lnx_set_real(&x, j, (double)below(seed, 3));
        lnx_frame_set_input(&frame, i, &x);
    }
    ran = ran && lnx_frame_run(&frame, NULL) == LNX_OK;
    lnx_frame_free(&frame);
    lnx_buffer_free(&workspace.scratch);
    lnx_arena_free(&workspace.heap);
    lnx_arena_free(&arena);
    return ran;
}

/* Trial 0 changes nothing. */
static void try_plan(lnx_plan_bytes bytes, const lnx_kernels *kernels, progress *p)
{
    unsigned seed = (unsigned)p->trial * 2654435761U;
    lnx_bytes *parts[] = {&bytes.plan, &bytes.constants, &bytes.packed};
    lnx_buffer copies[3] = {{0}};
    for (size_t i = 0; i < 3; i++) {
        CHECK(!lnx_buffer_reserve(&copies[i], parts[i]->size, NULL), "out of memory");
        parts[i]->data = memcpy(copies[i].data, parts[i]->data, parts[i]->size);
    }
    for (size_t changes = p->trial ? 1 + below(&seed, 4) / 3 : 0; changes; changes--) {
        size_t i = below(&seed, 8) ? 0 : 1 + below(&seed, 2);
        size_t size = i == 2 ? lnx_min(parts[i]->size, LNX_CACHE_LINE) : parts[i]->size;
        if (size)
            mutate((uint8_t *)copies[i].data, size, &seed);
    }
    lnx_module module = {0};
    lnx_plan plan = {0};
    lnx_stored stored = {&module, &plan, .metadata = &(lnx_metadata){0}, .kernels = kernels};
    lnx_error error;
    bool accepted = lnx_read_plan(&stored, bytes, &error) == LNX_OK;
    CHECK(accepted || p->trial, "%s", error.message);
    p->accepted += accepted;
    p->completed += accepted && run(&stored, &seed);
    lnx_plan_free(&plan);
    lnx_module_free(&module);
    for (size_t i = 0; i < 3; i++)
        lnx_buffer_free(&copies[i]);
}

/* A sound plan may still take for ever, so the trials run in a process that an alarm ends. */
static void try_plans(lnx_plan_bytes bytes, size_t trials, progress *p, const char *path)
{
    const lnx_kernels *kernels;
    CHECK(!lnx_choose_kernels(getenv("LONNX_ISA"), &kernels, NULL), "LONNX_ISA is wrong");
    for (p->trial = 0; p->trial < trials; p->trial++) {
        if (fork() == 0) {
            for (; p->trial < trials; p->trial++) {
                setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = PATIENCE_US}, NULL);
                try_plan(bytes, kernels, p);
            }
            _exit(0);
        }
        int status;
        wait(&status);
        CHECK(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF), "%s, trial %zu",
              path, p->trial);
    }
}

static void try_model(const char *path, size_t trials, progress *p)
{
    char compiled[] = P_tmpdir "/lonnx-XXXXXX";
    close(mkstemp(compiled));
    lnx_error error;
    lnx_onnx_source source = {0};
    lnx_archive archive;
    lnx_plan_bytes bytes = {0};
    bool has_failed =
        lnx_compile_file(path, compiled, NULL, &error) ||
        lnx_onnx_source_open(&source, compiled, &error) ||
        lnx_archive_open(&archive, &source, &error) ||
        lnx_archive_read(&archive, LNX_SECTION_PLAN, true, &bytes.plan, &error) ||
        lnx_archive_read(&archive, LNX_SECTION_CONSTANTS, true, &bytes.constants, &error) ||
        lnx_archive_read(&archive, LNX_SECTION_PACKED, true, &bytes.packed, &error);
    unlink(compiled);
    CHECK(!has_failed, "%s", error.message);
    CHECK(bytes.plan.data, "%s has no plan", path);
    try_plans(bytes, trials, p, path);
    lnx_onnx_source_close(&source);
}

int main(int argc, char **argv)
{
    progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(p != MAP_FAILED, "out of memory");
    if (argc < 3)
        try_model(DIGITS_MODEL, 2000, p);
    for (int i = 2; i < argc; i++)
        try_model(argv[i], strtoul(argv[1], NULL, 10), p);
    printf("%zu plans were accepted, and %zu ran to the end\n", p->accepted, p->completed);
    CHECK(p->accepted > 1, "no changed plan was accepted");
    return 0;
}
