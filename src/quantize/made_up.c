/* Made-up inputs, on which a model is measured when there is no data. */
#include "base/element.h"
#include "quantize/batches.h"

/* The first axis is a batch of one. Exporters call the length of a decoder's cache "past...", and
 * that of its mask "past... + ...", and only an empty cache suits a mask as long as the tokens. */
static int64_t free_size(const lnx_port *port, int axis, int64_t size)
{
    const char *name = port->dim_names[axis];
    if (name && strncmp(name, "past", strlen("past")) == 0 && !strchr(name, '+'))
        return 0;
    return axis ? size : 1;
}

/* Floats are uniform in [-1, 1). Integers are 1, which suits tokens, masks and positions. */
static bool make_up(lnx_batch_input *input, const lnx_port *port, int64_t size, uint64_t *state)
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
    const bool is_float = lnx_dtype_in(value->dtype, LNX_FLOATS);
    for (size_t i = 0, count = lnx_tensor_count(value); i < count; i++) {
        *state = *state * 6364136223846793005U + 1; /* Knuth's multiplier. */
        lnx_set_real(value, i, is_float ? (double)(*state >> 40) * 0x1p-23 - 1 : 1);
    }
    return true;
}

void lnx_make_up_batch(lnx_batches *b, lnx_context *context)
{
    static const int64_t sizes[] = {64, 3, 1};
    const lnx_model *model = lnx_context_model(context);
    b->list->path = "made-up inputs";
    b->read = b->list;
    for (size_t s = 0; s < LNX_COUNT_OF(sizes) && !b->count; s++) {
        uint64_t state = 1;
        bool is_made = true;
        for (size_t i = 0; is_made && i < b->input_count; i++)
            is_made = make_up(&b->inputs[i], &model->inputs[i], sizes[s], &state);
        b->count = is_made && lnx_run_batch(b, 0, context, NULL) == LNX_OK;
    }
}
