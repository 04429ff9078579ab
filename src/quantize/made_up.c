/* Made-up inputs, on which a model is measured when there is no data. */
#include "api/context.h"
#include "base/element.h"
#include "quantize/batches.h"

enum { TOKENS = 1000 }; /* Nearly every vocabulary has more. */

/* The first axis is a batch of one. Exporters call the length of a decoder's cache "past...", and
 * that of its mask "past... + ...", and only an empty cache suits a mask as long as the tokens. */
static int64_t free_size(const lnx_port *port, int axis, int64_t size)
{
    const char *name = port->dim_names[axis];
    if (name && strncmp(name, "past", strlen("past")) == 0 && !strchr(name, '+'))
        return 0;
    return axis ? size : 1;
}

static bool allocate(lnx_batch_input *input, const lnx_port *port, int64_t size)
{
    lnx_tensor *value = &input->value;
    *value = port->type;
    for (int axis = 0; axis < value->rank; axis++)
        if (value->dims[axis] < 0)
            value->dims[axis] = free_size(port, axis, size);
    if (value->rank < 0 || !lnx_dtype_in(value->dtype, LNX_SCALARS) ||
        lnx_tensor_check_size(value, NULL) != LNX_OK ||
        lnx_buffer_reserve(&input->storage, lnx_tensor_bytes(value), NULL) != LNX_OK)
        return false;
    value->data = input->storage.data;
    return true;
}

/* Floats are uniform in [-1, 1). Integers are 1, which suits nearly any, unless they are varied. */
static void fill(const lnx_batch_input *input, bool is_varied, uint64_t *state)
{
    const lnx_tensor *value = &input->value;
    const bool is_float = lnx_dtype_in(value->dtype, LNX_FLOATS);
    const bool counts = strstr(input->name, "position");
    for (size_t i = 0, count = lnx_tensor_count(value); i < count; i++) {
        *state = *state * 6364136223846793005U + 1; /* Knuth's multiplier. */
        const uint64_t bits = *state >> 40;
        if (is_float)
            lnx_set_real(value, i, (double)bits * 0x1p-23 - 1);
        else
            lnx_set_int(value, i, (int64_t)(!is_varied ? 1 : counts ? i : bits % TOKENS));
    }
}

/* One token over and over makes a language model chaotic, so tokens vary if the model runs so. */
static void vary_tokens(lnx_batches *b, lnx_context *context, uint64_t *state)
{
    for (const lnx_batch_input *input = b->inputs; input < b->inputs + b->input_count; input++) {
        if (!lnx_dtype_in(input->value.dtype, LNX_INTEGERS) || input->value.rank < 2 ||
            strstr(input->name, "mask"))
            continue;
        fill(input, true, state);
        if (lnx_run_batch(b, 0, context, NULL) != LNX_OK)
            fill(input, false, state);
    }
}

void lnx_make_up_batch(lnx_batches *b, lnx_context *context)
{
    static const int64_t sizes[] = {64, 3, 1};
    const lnx_model *model = context->model;
    uint64_t state = 1;
    b->list->path = "made-up inputs";
    b->read = b->list;
    for (size_t s = 0; s < LNX_COUNT_OF(sizes) && !b->count; s++) {
        for (size_t i = 0; i < b->input_count; i++) {
            if (!allocate(&b->inputs[i], &model->inputs[i], sizes[s]))
                return;
            fill(&b->inputs[i], false, &state);
        }
        b->count = lnx_run_batch(b, 0, context, NULL) == LNX_OK;
    }
    if (b->count)
        vary_tokens(b, context, &state);
}
