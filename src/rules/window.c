#include "rules/window.h"

lnx_window lnx_read_window(const lnx_node_context *n, int64_t rank)
{
    if (rank < 1 || rank > LNX_MAX_SPATIAL) {
        lnx_reject(n->b, rank < 1 ? LNX_INVALID_MODEL : LNX_UNSUPPORTED,
                   "it needs 1 to %d spatial axes, but has %" PRId64, LNX_MAX_SPATIAL,
                   lnx_clamp(rank, 0, INT64_MAX));
        rank = 1;
    }
    lnx_window window = {.rank = (int32_t)rank, .ceil_mode = lnx_attr_flag(n, "ceil_mode")};
    int32_t pads[2 * LNX_MAX_SPATIAL];
    lnx_attr_sizes(n, "kernel_shape", window.rank, 1, 0, window.kernel);
    lnx_attr_sizes(n, "strides", window.rank, 1, 1, window.stride);
    lnx_attr_sizes(n, "dilations", window.rank, 1, 1, window.dilation);
    lnx_attr_sizes(n, "pads", 2 * window.rank, 0, 0, pads);
    int padding = lnx_attr_string(n, "auto_pad").size
                      ? lnx_attr_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")
                      : LNX_PAD_EXPLICIT;
    if (padding == LNX_PAD_EXPLICIT) {
        memcpy(window.pad_before, pads, (size_t)rank * sizeof *pads);
        memcpy(window.pad_after, pads + rank, (size_t)rank * sizeof *pads);
    } else if (padding == LNX_PAD_SAME_UPPER || padding == LNX_PAD_SAME_LOWER) {
        window.padding = padding;
    }
    return window;
}
