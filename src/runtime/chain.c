#include "runtime/chain.h"

static const lnx_chainer *chainer_of(const lnx_step *step)
{
    return step->follows_shapes ? NULL : step->executor->chainer;
}

static bool links(const lnx_step *step)
{
    const lnx_chainer *chainer = chainer_of(step);
    return chainer && chainer == chainer_of(&step[1]) &&
           step[1].node->in[0] == step->node->out[0] && step->node->out[0]->uses == 1 &&
           chainer->links(step);
}

void lnx_plan_chains(lnx_plan *plan)
{
    for (size_t first = 0, count; first < plan->step_count; first += count) {
        lnx_step *steps = &plan->steps[first];
        count = 1;
        while (count < lnx_min(LNX_MAX_CHAIN, plan->step_count - first) && links(&steps[count - 1]))
            count++;
        for (size_t i = 0; i < count; i++) {
            steps[i].chain_before = (uint8_t)i;
            steps[i].chain_after = (uint8_t)(count - 1 - i);
        }
    }
}
