/* pack and unpack, which store groups of small codes as bit fields of words. */
#include "ops/infer.h"

typedef struct packing {
    uint64_t radix, end;  /* A group's number is below end. */
    int64_t group, width; /* A group's codes, and its bits. */
} packing;

static lnx_status read_packing(const lnx_call *call, packing *p)
{
    *p = (packing){
        .radix = (uint64_t)call->attrs->pack.radix, .end = 1, .group = call->attrs->pack.group};
    if (p->radix < 2 || p->radix > 256 || p->group < 1)
        return lnx_refuse(call, "it needs a radix from 2 to 256, and codes in each group");
    for (int64_t i = 0; i < p->group; i++, p->end *= p->radix)
        if (p->end > INT64_MAX / p->radix)
            return lnx_refuse(call, "%" PRId64 " codes of radix %" PRIu64 " do not fit in int64",
                              p->group, p->radix);
    p->width = 64 - __builtin_clzll(p->end - 1);
    return LNX_OK;
}

static lnx_status check_storage(const lnx_call *call, lnx_dtype dtype)
{
    if (dtype != LNX_UINT8 && dtype != LNX_UINT32)
        return lnx_refuse(call, "codes cannot be packed in %s", lnx_dtype_name(dtype));
    return LNX_OK;
}

static int64_t count_words(const packing *p, int64_t codes, lnx_dtype storage)
{
    if (codes < 0)
        return LNX_UNKNOWN;
    size_t bits = lnx_divide_up((size_t)codes, (size_t)p->group) * (size_t)p->width;
    return (int64_t)lnx_divide_up(bits, lnx_dtype_bits(storage));
}

static lnx_status infer_pack(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    packing p;
    LNX_TRY(read_packing(call, &p));
    LNX_TRY(lnx_check_dtype(call, x, LNX_UINT8));
    LNX_TRY(check_storage(call, call->attrs->dtype));
    lnx_set_type(call->out[0], call->attrs->dtype, x);
    if (x->rank < 0)
        return LNX_OK;
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    call->out[0]->dims[axis] = count_words(&p, x->dims[axis], call->attrs->dtype);
    return LNX_OK;
}

static lnx_status infer_unpack(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    packing p;
    int64_t count;
    LNX_TRY(read_packing(call, &p));
    LNX_TRY(check_storage(call, x->dtype));
    LNX_TRY(lnx_read_number(call, 1, "the count", &count));
    if (count != LNX_UNKNOWN && (count < 0 || count > LNX_MAX_ELEMENTS))
        return lnx_refuse(call, "the count is %" PRId64, count);
    lnx_set_type(call->out[0], LNX_UINT8, x);
    if (x->rank < 0)
        return LNX_OK;
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    int64_t words = count_words(&p, count, x->dtype);
    if (lnx_dims_conflict(x->dims[axis], words))
        return lnx_refuse(call,
                          "%" PRId64 " codes take %" PRId64 " words along axis %d, but it has %s",
                          count, words, axis, LNX_TYPE(x));
    call->out[0]->dims[axis] = count;
    return LNX_OK;
}

/* One group of codes, and the position of its number in a line of words. */
typedef struct field {
    uint8_t *codes, *words;
    size_t count, stride; /* The codes' count, and the stride of codes and words in elements. */
    size_t word_bytes;    /* A power of two. */
    size_t first_bit;
} field;

static uint8_t *byte_at(const field *f, size_t bit)
{
    size_t within = bit / 8 & (f->word_bytes - 1);
    return f->words + (bit / 8 - within) * f->stride + within;
}

static lnx_status pack_field(const lnx_call *call, const packing *p, const field *f)
{
    uint64_t number = 0;
    for (size_t i = f->count; i-- > 0;) {
        uint8_t code = f->codes[i * f->stride];
        if (code >= p->radix)
            return lnx_refuse(call, "a code is %d, but must be below %" PRIu64, code, p->radix);
        number = number * p->radix + code;
    }
    for (size_t bit = f->first_bit; number; number >>= 8 - bit % 8, bit += 8 - bit % 8)
        *byte_at(f, bit) |= (uint8_t)(number << bit % 8);
    return LNX_OK;
}

static lnx_status unpack_field(const lnx_call *call, const packing *p, const field *f)
{
    uint64_t number = 0;
    for (size_t bit = f->first_bit; bit < f->first_bit + (size_t)p->width; bit += 8 - bit % 8)
        number |= (uint64_t)(*byte_at(f, bit) >> bit % 8) << (bit - f->first_bit);
    number &= ((uint64_t)1 << p->width) - 1;
    if (number >= p->end)
        return lnx_refuse(call, "a group of codes is %" PRIu64 ", but must be below %" PRIu64,
                          number, p->end);
    if (p->group == 1)
        f->codes[0] = (uint8_t)number;
    for (size_t i = 0; p->group > 1 && i < f->count; i++, number /= p->radix)
        f->codes[i * f->stride] = (uint8_t)(number % p->radix);
    return LNX_OK;
}

static lnx_status evaluate_packing(const lnx_call *call)
{
    bool packs = call->op == &lnx_op_pack;
    const lnx_tensor *codes = packs ? call->in[0] : call->out[0];
    const lnx_tensor *words = packs ? call->out[0] : call->in[0];
    packing p;
    LNX_TRY(read_packing(call, &p));
    if (packs)
        lnx_clear_bytes(call, words->data, lnx_tensor_bytes(words));
    int axis = lnx_call_axis(call);
    lnx_span span = lnx_span_of(codes, axis, axis + 1);
    field f = {.stride = span.inner, .word_bytes = lnx_dtype_bytes(words->dtype, 1)};
    for (size_t outer = 0; outer < span.outer; outer++) {
        f.first_bit = 0;
        for (size_t code = 0; code < span.length; code += f.count, f.first_bit += (size_t)p.width) {
            f.count = lnx_min((size_t)p.group, span.length - code);
            f.codes = (uint8_t *)codes->data + (outer * span.length + code) * span.inner;
            f.words = (uint8_t *)words->data +
                      outer * (size_t)words->dims[axis] * span.inner * f.word_bytes;
            for (size_t i = 0; i < span.inner; i++, f.codes++, f.words += f.word_bytes) {
                LNX_TRY(lnx_count_work(call, f.count));
                LNX_TRY(packs ? pack_field(call, &p, &f) : unpack_field(call, &p, &f));
            }
        }
    }
    return LNX_OK;
}

/* (codes): as ONNX's Pack. */
const lnx_op lnx_op_pack =
    LNX_OP(pack, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1,
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_AXIS_ATTR, LNX_INT_ATTR(pack, radix, 0, INT32_MAX),
                     LNX_INT_ATTR(pack, group, 0, INT32_MAX)),
           .infer = infer_pack, .evaluate = evaluate_packing);

/* (words, count): as ONNX's Unpack. */
const lnx_op lnx_op_unpack =
    LNX_OP(unpack, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1,
           LNX_ATTRS(LNX_AXIS_ATTR, LNX_INT_ATTR(pack, radix, 0, INT32_MAX),
                     LNX_INT_ATTR(pack, group, 0, INT32_MAX)),
           .shape_operands = LNX_BITS(1), .infer = infer_unpack, .evaluate = evaluate_packing);
