#include "profile.h"

#include <errno.h>
#include <inttypes.h>
#include <lonnx/tools.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Writes an event up to its name. The times are in nanoseconds. */
static void start_event(const ort_profile *profile, const char *category, uint64_t start,
                        uint64_t end)
{
    start = start > profile->start ? start : profile->start; /* The clock may have been set back. */
    fprintf(profile->file,
            "{\"cat\": \"%s\", \"pid\": 0, \"tid\": 0, \"ph\": \"X\", \"ts\": %" PRIu64
            ", \"dur\": %" PRIu64 ", \"name\": \"",
            category, (start - profile->start) / 1000, end > start ? (end - start) / 1000 : 0);
}

static void write_session_event(const ort_profile *profile, const char *name, uint64_t start,
                                uint64_t end)
{
    start_event(profile, "Session", start, end);
    fprintf(profile->file, "%s\", \"args\": {}}", name);
}

OrtStatus *ort_profile_open(ort_profile *profile, const char *prefix, const char *event,
                            uint64_t start)
{
    char date[32] = "";
    const time_t seconds = (time_t)(start / 1000000000);
    ort_lock();
    const struct tm *local = localtime(&seconds);
    if (local)
        strftime(date, sizeof date, "%Y-%m-%d_%H-%M-%S", local);
    ort_unlock();
    const size_t size = strlen(prefix) + sizeof date + sizeof "__000.json";
    if (!(profile->path = malloc(size)))
        return ort_no_memory();
    snprintf(profile->path, size, "%s_%s_%03d.json", prefix, date, (int)(start / 1000000 % 1000));
    profile->start = start;
    if (!(profile->file = ort_create_file(profile->path)))
        return ort_fail(ORT_FAIL, "%s: cannot write the profile: %s", profile->path,
                        strerror(errno));
    profile->is_open = true;
    fputs("[\n", profile->file);
    write_session_event(profile, event, start, ort_now());
    return NULL;
}

static void write_steps(const ort_profile *profile, const lnx_context *context, uint64_t start)
{
    const lnx_model *model = lnx_context_model(context);
    FILE *file = profile->file;
    for (size_t i = 0; i < lnx_model_step_count(model); i++) {
        const uint64_t length = (uint64_t)(lnx_context_step_seconds(context, i) * 1e9);
        if (!length)
            continue;
        fputs(",\n", file);
        start_event(profile, "Node", start, start + length);
        const char *source = lnx_model_step_source(model, i),
                   *kernel = lnx_model_step_kernel(model, i);
        lnx_write_escaped(file, source, strlen(source), LNX_SYNTAX_JSON);
        fputs("_kernel_time\", \"args\": {\"op_name\": \"", file);
        lnx_write_escaped(file, kernel, strlen(kernel), LNX_SYNTAX_JSON);
        fputs("\", \"provider\": \"" ORT_CPU_PROVIDER "\"}}", file);
        start += length;
    }
}

void ort_profile_add_run(ort_profile *profile, const lnx_context *context, uint64_t start,
                         uint64_t end)
{
    ort_lock();
    if (profile->is_open) {
        write_steps(profile, context, start);
        fputs(",\n", profile->file);
        write_session_event(profile, "model_run", start, end);
    }
    ort_unlock();
}

OrtStatus *ort_profile_close(ort_profile *profile)
{
    ort_lock();
    FILE *file = atomic_exchange(&profile->is_open, false) ? profile->file : NULL;
    ort_unlock();
    if (!file)
        return NULL;
    const bool has_failed = fputs("\n]\n", file) < 0 || ferror(file);
    if (fclose(file) || has_failed)
        return ort_fail(ORT_FAIL, "%s: cannot write the profile: %s", profile->path,
                        strerror(errno));
    return NULL;
}
