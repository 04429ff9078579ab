/* Made-up inputs, for timing a model without data. */
#include "print.h"
#include "session.h"

#include <stdlib.h>
#include <string.h>

static uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Truncates a value in [-1, 1], and flushes what would be subnormal. */
static uint16_t to_float16(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000, magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude < float_bits(0x1p-14f))
        return 0;
    return (uint16_t)(sign | (magnitude - float_bits(0x1p-15f)) >> 13);
}

/* A number from 0 to 1, in the sequence of POSIX's erand48. */
static double next_fraction(uint64_t *state)
{
    *state = (*state * 0x5DEECE66D + 11) & 0xFFFFFFFFFFFF;
    return (double)*state * 0x1p-48;
}

static void fill_floats(lnx_dtype dtype, void *data, size_t count, size_t seed)
{
    uint64_t state = 0x10000330E | (uint64_t)(uint16_t)seed << 16;
    for (size_t i = 0; i < count; i++) {
        float value = (float)(2 * next_fraction(&state) - 1);
        if (dtype == LNX_FLOAT32)
            ((float *)data)[i] = value;
        else if (dtype == LNX_FLOAT64)
            ((double *)data)[i] = value;
        else if (dtype == LNX_FLOAT16)
            ((uint16_t *)data)[i] = to_float16(value);
        else if (dtype == LNX_BFLOAT16)
            ((uint16_t *)data)[i] = (uint16_t)(float_bits(value) >> 16);
        else
            return;
    }
}

static bool make_up_input(cli_session *session, size_t index, const lnx_input_shape *shape)
{
    const lnx_port *port = cli_session_port(session, index);
    lnx_dtype dtype = lnx_port_dtype(port);

    /* A tensor that is never read gives the size in bytes, checked for overflow. */
    static const max_align_t placeholder;
    lnx_tensor *measured;
    lnx_error error;
    if (lnx_tensor_wrap(dtype, shape->rank, shape->dims, &placeholder, &measured, &error) != LNX_OK)
        return cli_refuse("input \"%s\": %s", lnx_port_name(port), error.message);
    size_t bytes = lnx_tensor_bytes(measured), count = lnx_tensor_count(measured);
    lnx_tensor_destroy(measured);

    cli_input *input = &session->inputs[index];
    input->data = calloc(bytes ? bytes : 1, 1);
    if (!input->data)
        return cli_refuse("input \"%s\": no memory for %zu bytes", lnx_port_name(port), bytes);
    fill_floats(dtype, input->data, count, index);
    lnx_status status =
        lnx_tensor_wrap(dtype, shape->rank, shape->dims, input->data, &input->tensor, &error);
    return cli_check(status, &error) && cli_session_set_input(session, index, "--shape");
}

static bool make_up_smallest(cli_session *session, size_t index)
{
    const lnx_port *port = cli_session_port(session, index);
    int rank = lnx_port_item(port, 0) ? -1 : lnx_port_rank(port);
    if (rank < 0 || rank > CLI_MAX_RANK)
        return cli_refuse("input \"%s\" has no usable shape; give a file or --shape",
                          lnx_port_name(port));
    int64_t dims[CLI_MAX_RANK];
    for (size_t axis = 0; axis < (size_t)rank; axis++)
        dims[axis] = lnx_port_dim(port, axis) < 0 ? 1 : lnx_port_dim(port, axis);
    return make_up_input(session, index, &(lnx_input_shape){NULL, (size_t)rank, dims});
}

bool cli_make_up_inputs(cli_session *session, const lnx_input_shape *shapes, size_t shape_count)
{
    for (const lnx_input_shape *shape = shapes; shape < shapes + shape_count; shape++) {
        size_t index = cli_session_find_input(session, shape->name, strlen(shape->name));
        if (index == session->port_count)
            return cli_refuse("--shape: the model has no input \"%s\"", shape->name);
        if (session->inputs[index].tensor)
            return cli_refuse("--shape: input \"%s\" is given twice", shape->name);
        if (!make_up_input(session, index, shape))
            return false;
    }
    for (size_t i = 0; i < session->input_count; i++)
        if (!session->inputs[i].tensor && !make_up_smallest(session, i))
            return false;
    return true;
}
