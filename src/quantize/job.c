#include "quantize/job.h"

lnx_status lnx_add_layer(lnx_quantize_job *job, const lnx_onnx_node *node, lnx_error *error)
{
    if (job->layer_count == job->layer_capacity) {
        const size_t capacity = 2 * job->layer_capacity + 16;
        lnx_quantized_layer *layers = lnx_arena_alloc(&job->arena, capacity, sizeof *layers);
        if (!layers)
            return lnx_no_memory(error);
        if (job->layer_count)
            memcpy(layers, job->layers, job->layer_count * sizeof *layers);
        job->layers = layers;
        job->layer_capacity = capacity;
    }
    const char *name = *node->name || !node->output_count ? node->name : node->outputs[0];
    const char *op = lnx_arena_copy(&job->arena, node->op, strlen(node->op));
    if (!op || !(name = lnx_arena_copy(&job->arena, name, strlen(name))))
        return lnx_no_memory(error);
    const lnx_quantize_settings *s = &job->settings;
    const bool is_excluded = s->exclude && s->exclude(s->user, name, op);
    job->layers[job->layer_count++] = (lnx_quantized_layer){
        .name = name,
        .op = op,
        .precision = is_excluded ? LNX_PRECISION_FLOAT : LNX_PRECISION_NARROW,
        .is_excluded = is_excluded,
    };
    return LNX_OK;
}

lnx_status lnx_report_progress(const lnx_quantize_job *job, const char *stage, size_t done,
                               size_t total, lnx_error *error)
{
    const lnx_quantize_settings *s = &job->settings;
    if (s->progress && s->progress(s->user, stage, (double)done / (double)lnx_max(total, 1)))
        return lnx_fail(error, LNX_CANCELLED, "quantization was cancelled");
    return LNX_OK;
}

size_t lnx_model_bytes(const lnx_onnx_model *onnx)
{
    size_t bytes = onnx->source.bytes.size;
    for (const lnx_external_file *file = onnx->source.first_external; file; file = file->next)
        bytes += file->is_alias ? 0 : file->bytes.size;
    return bytes;
}
