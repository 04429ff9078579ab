#pragma once

#include "check.h"
#include "exercise.h"
#include "onnx/model.h"

/* Loads the file for the port. What loads, and can be saved, must load again unchanged. */
static inline void check_round_trip(const char *path, const lnx_port *port, lnx_file_format format)
{
    lnx_error error = {""};
    lnx_tensor *tensor, *again;
    if (!is_success(lnx_port_load(port, path, &tensor, &error), &error))
        return;
    uint64_t digest = digest_of(tensor);
    const char *saved = scratch_path("saved");
    if (is_success(lnx_tensor_save(tensor, saved, format, &error), &error)) {
        CHECK(!lnx_port_load(port, saved, &again, &error), "%s", error.message);
        CHECK(digest_of(again) == digest, "%s came back as %s", LNX_TYPE(tensor), LNX_TYPE(again));
        lnx_tensor_destroy(again);
    }
    remove(saved);
    lnx_tensor_destroy(tensor);
}
