#include "cpu/choose.h"

static lnx_matcher *const matchers[] = {
    lnx_match_elementwise,  lnx_match_quantize,  lnx_match_rows,      lnx_match_reduce,
    lnx_match_pool,         lnx_match_copy,      lnx_match_typed,     lnx_match_indexed,
    lnx_match_parts,        lnx_match_classical, lnx_match_attention, lnx_match_rope,
    lnx_match_cache_update, lnx_match_col2im};

lnx_status lnx_choose_executor(lnx_step *step, const lnx_kernels *kernels, lnx_error *error)
{
    if (lnx_is_layer(step->node->op))
        return lnx_choose_layer(step, kernels, error);
    if (step->node->op == &lnx_op_rnn)
        return lnx_choose_rnn(step, kernels, error);
    for (size_t i = 0; i < LNX_COUNT_OF(matchers); i++) {
        const lnx_executor *executor = matchers[i](step->node, kernels);
        if (executor) {
            step->executor = executor;
            break;
        }
    }
    return LNX_OK;
}

lnx_status lnx_adopt_packed(lnx_step *step, bool header_fits, size_t bytes, lnx_error *error)
{
    if (!lnx_was_packed_for(step, step->executor) || !header_fits ||
        lnx_round_up(bytes, LNX_CACHE_LINE) != step->stored.size)
        return lnx_fail(error, LNX_INVALID_MODEL, "the packed weights do not suit the step");
    step->packed = (lnx_buffer){(char *)step->stored.data, step->stored.size};
    return LNX_OK;
}
