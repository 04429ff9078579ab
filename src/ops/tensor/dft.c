/* The DFT in double: radix 2 for a power of two, and Bluestein's convolution for other lengths. */
#include <math.h>

#include "base/elementary.h"
#include "ops/infer.h"

enum { WORK_PER_SAMPLE = 64 }; /* A round figure for what lnx_count_work is told. */

typedef struct cdouble {
    double re, im;
} cdouble;

static cdouble multiply(cdouble a, cdouble b)
{
    return (cdouble){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static cdouble conjugate(cdouble a)
{
    return (cdouble){a.re, -a.im};
}

/* exp(-2 pi i part / whole). Whole quarter turns are taken out first, which is exact and quick. */
static cdouble root_of_unity(size_t part, size_t whole)
{
    size_t quarters = (4 * part + whole / 2) / whole;
    double angle = LNX_PI / 2 * ((double)(quarters * whole) - (double)(4 * part)) / (double)whole;
    cdouble p = {lnx_cos(angle), lnx_sin(angle)};
    while (quarters--)
        p = (cdouble){p.im, -p.re};
    return p;
}

/* cancel is NULL for short lines, between which a stop is noticed soon enough. */
typedef struct transform {
    lnx_cancel_token *cancel;
    size_t length, size; /* size is a power of two, and the length of each array. */
    cdouble *line, *twiddles, *chirp, *filter;
} transform;

static void fft_radix2(const transform *t, cdouble *x)
{
    for (size_t i = 1, reversed = 0; i < t->size && lnx_cancel_poll(t->cancel, 1); i++) {
        size_t bit = t->size;
        do
            reversed ^= bit >>= 1;
        while (!(reversed & bit));
        if (i < reversed) {
            cdouble held = x[i];
            x[i] = x[reversed];
            x[reversed] = held;
        }
    }
    for (size_t half = 1, step = t->size / 2; half < t->size; half *= 2, step /= 2) {
        for (cdouble *low = x; low < x + t->size && lnx_cancel_poll(t->cancel, half);
             low += 2 * half) {
            for (size_t i = 0; i < half && lnx_cancel_poll_at(t->cancel, i); i++) {
                cdouble a = low[i], b = multiply(low[half + i], t->twiddles[i * step]);
                low[i] = (cdouble){a.re + b.re, a.im + b.im};
                low[half + i] = (cdouble){a.re - b.re, a.im - b.im};
            }
        }
    }
}

static lnx_status prepare(const lnx_call *call, size_t length, transform *t)
{
    size_t size = 1;
    while (size < (length & (length - 1) ? 2 * length : length))
        size *= 2;
    LNX_TRY(lnx_buffer_reserve(call->scratch, 4 * size * sizeof(cdouble), call->error));
    cdouble *room = (cdouble *)call->scratch->data;
    lnx_cancel_token *cancel = size > LNX_POLL_INTERVAL ? call->cancel : NULL;
    *t = (transform){cancel, length, size, room, room + size, room + 2 * size, room + 3 * size};
    /* The first eighth of the circle gives the rest. */
    for (size_t i = 0; i < size / 2 && lnx_poll(call, 1); i++) {
        if (8 * i <= size)
            t->twiddles[i] = root_of_unity(i, size);
        else if (4 * i <= size)
            t->twiddles[i] =
                (cdouble){-t->twiddles[size / 4 - i].im, -t->twiddles[size / 4 - i].re};
        else
            t->twiddles[i] = (cdouble){t->twiddles[i - size / 4].im, -t->twiddles[i - size / 4].re};
    }
    if (size == length)
        return LNX_OK;
    for (size_t i = 0; i < size && lnx_poll(call, 1); i++)
        t->filter[i] = (cdouble){0};
    for (size_t i = 0, square = 0; i < length && lnx_poll(call, 1);
         square = (square + 2 * i + 1) % (2 * length), i++) {
        t->chirp[i] = root_of_unity(square, 2 * length);
        t->filter[i] = t->filter[i ? size - i : 0] =
            multiply(conjugate(t->chirp[i]), (cdouble){1 / (double)size, 0});
    }
    fft_radix2(t, t->filter);
    return LNX_OK;
}

static void transform_line(const transform *t)
{
    cdouble *x = t->line;
    if (t->size == t->length) {
        fft_radix2(t, x);
        return;
    }
    for (size_t i = 0; i < t->size && lnx_cancel_poll(t->cancel, 1); i++)
        x[i] = i < t->length ? multiply(x[i], t->chirp[i]) : (cdouble){0};
    fft_radix2(t, x);
    for (size_t i = 0; i < t->size && lnx_cancel_poll(t->cancel, 1); i++)
        x[i] = conjugate(multiply(x[i], t->filter[i]));
    fft_radix2(t, x);
    for (size_t i = 0; i < t->length && lnx_cancel_poll(t->cancel, 1); i++)
        x[i] = multiply(conjugate(x[i]), t->chirp[i]);
}

/* Whether the call rebuilds a real signal from half of its spectrum. */
static bool makes_reals(const lnx_call *call)
{
    return call->attrs->dft.inverse && call->attrs->dft.one_sided;
}

/* Reads the axis, or -1 if that is unknown, and the length. The input's rank must be known. */
static lnx_status read_operands(const lnx_call *call, int *axis, int64_t *length)
{
    const lnx_tensor *x = call->in[0];
    int64_t given;
    *axis = -1;
    LNX_TRY(lnx_read_number(call, 1, "axis", &given));
    if (given == LNX_UNKNOWN)
        return LNX_OK;
    LNX_TRY(lnx_check_axis(call, given, x->rank, axis));
    if (*axis == x->rank - 1)
        return lnx_refuse(call, "the last axis holds the parts of complex numbers, not a signal");
    *length = x->dims[*axis] < 0  ? LNX_UNKNOWN
              : makes_reals(call) ? 2 * (x->dims[*axis] - 1)
                                  : x->dims[*axis];
    if (call->in[2])
        LNX_TRY(lnx_read_number(call, 2, "the length", length));
    if (*length < 1 && *length != LNX_UNKNOWN)
        return lnx_refuse(call, "the length is %" PRId64 ", but must be positive", *length);
    return LNX_OK;
}

static lnx_status infer_dft(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    lnx_set_type(y, x->dtype, x);
    if (x->rank < 0)
        return LNX_OK;
    if (x->rank < 2 || x->dims[x->rank - 1] == 0 || x->dims[x->rank - 1] > 2)
        return lnx_refuse(call, "the input is %s, but must end in an axis of size 1 or 2",
                          LNX_TYPE(x));
    int axis;
    int64_t length;
    LNX_TRY(read_operands(call, &axis, &length));
    bool halves = call->attrs->dft.one_sided && !call->attrs->dft.inverse;
    if (axis < 0)
        lnx_set_unknown_shape(y, x->rank);
    else
        y->dims[axis] = length > 0 && halves ? length / 2 + 1 : length;
    y->dims[x->rank - 1] = makes_reals(call) ? 1 : 2;
    return LNX_OK;
}

/* The samples along the axis of a tensor, for one choice of the other axes. */
typedef struct line {
    const lnx_tensor *tensor;
    size_t start, step, length;
    bool is_complex;
} line;

static line line_of(const lnx_tensor *tensor, int axis, size_t index)
{
    lnx_span span = lnx_span_of(tensor, axis, axis + 1);
    size_t parts = (size_t)tensor->dims[tensor->rank - 1], columns = span.inner / parts;
    return (line){tensor, index / columns * span.length * span.inner + index % columns * parts,
                  span.inner, span.length, parts == 2};
}

/* The inverse is the conjugate of the conjugate's transform, over the length. */
static void transform_between(const lnx_call *call, const transform *t, line from, line to)
{
    bool inverts = call->attrs->dft.inverse;
    double sign = inverts ? -1 : 1, divisor = inverts ? (double)t->length : 1;
    for (size_t i = 0, at = from.start; i < t->length && lnx_cancel_poll(t->cancel, 1);
         i++, at += from.step) {
        if (makes_reals(call) && i > t->length / 2)
            t->line[i] = conjugate(t->line[t->length - i]);
        else if (i >= from.length)
            t->line[i] = (cdouble){0};
        else
            t->line[i] = (cdouble){lnx_get_real(from.tensor, at),
                                   from.is_complex ? sign * lnx_get_real(from.tensor, at + 1) : 0};
    }
    transform_line(t);
    for (size_t i = 0, at = to.start; i < to.length && lnx_cancel_poll(t->cancel, 1);
         i++, at += to.step) {
        lnx_set_real(to.tensor, at, t->line[i].re / divisor);
        if (to.is_complex)
            lnx_set_real(to.tensor, at + 1, sign * t->line[i].im / divisor);
    }
}

static lnx_status evaluate_dft(const lnx_call *call)
{
    const lnx_tensor *y = call->out[0];
    int axis;
    int64_t length = 1;
    transform t;
    LNX_TRY(read_operands(call, &axis, &length));
    size_t work = (size_t)length * WORK_PER_SAMPLE;
    LNX_TRY(lnx_count_work(call, work));
    LNX_TRY(prepare(call, (size_t)length, &t));
    size_t lines =
        (size_t)(lnx_dims_product(y, 0, axis) * lnx_dims_product(y, axis + 1, y->rank - 1));
    for (size_t i = 0; i < lines; i++) {
        LNX_TRY(lnx_count_work(call, work));
        transform_between(call, &t, line_of(call->in[0], axis, i), line_of(y, axis, i));
    }
    return LNX_OK;
}

/* (x, axis, [length]): as ONNX's DFT. The last axis holds a real and an imaginary part. */
const lnx_op lnx_op_dft =
    LNX_OP(dft, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_ATTR(FLAG, dft, inverse), LNX_ATTR(FLAG, dft, one_sided)),
           .shape_operands = LNX_BITS(1, 2), .infer = infer_dft, .evaluate = evaluate_dft);
