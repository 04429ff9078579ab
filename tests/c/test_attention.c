/* attention, for one query and for many, with every kind of broadcast and mask. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static int64_t or_one(int64_t size)
{
    return one_in(6) ? 1 : size;
}

static lnx_tensor keys_or_values(const trial *t, int64_t batch, int64_t heads, int64_t keys,
                                 int64_t depth)
{
    bool heads_first = t->attrs.attention.heads_first_kv;
    keys = or_one(keys);
    return RANDOM(one_in(4)   ? LNX_FLOAT16
                  : one_in(8) ? LNX_INT8
                              : LNX_FLOAT32,
                  -1, 1, or_one(batch), heads_first ? heads : keys, heads_first ? keys : heads,
                  depth);
}

/* The sizes of the batch, the queries and the keys, once the operands are broadcast. */
static lnx_tensor extent_of(const trial *t)
{
    lnx_tensor y;
    CHECK(infer_trial(t, &y), "the operands are refused");
    int axis = t->attrs.attention.heads_first_kv ? 2 : 1;
    return (lnx_tensor){.dims = {y.dims[0], y.dims[1], t->in[LNX_ATTENTION_K].dims[axis]}};
}

static void hide_keys(trial *t, int64_t heads)
{
    const lnx_tensor extent = extent_of(t);
    const int64_t batch = extent.dims[0], queries = extent.dims[1], keys = extent.dims[2];
    t->attrs.attention.zero_if_masked = true;
    t->attrs.attention.range_is_added = one_in(2);
    t->attrs.attention.scales_first = one_in(2);
    t->attrs.attention.softcap = one_in(4) ? 1.5F : 0;
    if (one_in(2))
        t->in[LNX_ATTENTION_KEPT] = RANDOM(LNX_BOOL, 0, 1, or_one(batch), ONE_OF(1, heads),
                                           ONE_OF(1, queries), or_one(keys));
    for (size_t i = LNX_ATTENTION_FIRST; i <= LNX_ATTENTION_END; i++) {
        double most = i == LNX_ATTENTION_END ? (double)keys + 2 : (double)keys / 2;
        if (one_in(2))
            t->in[i] = RANDOM(LNX_INT64, -1, most, or_one(batch), 1, ONE_OF(1, queries), 1);
    }
    if (one_in(4))
        t->in[LNX_ATTENTION_SINKS] = RANDOM(LNX_FLOAT32, -2, 2, heads);
}

/* Gives each query a window of keys that moves with it, as ranges or as a mask. */
static void hide_by_position(trial *t)
{
    const lnx_tensor extent = extent_of(t);
    const int64_t queries = extent.dims[1], keys = extent.dims[2], window = random_int(1, 2 * keys);
    lnx_tensor first = RANDOM(LNX_INT64, 0, 0, queries, 1),
               end = RANDOM(LNX_INT64, 0, 0, queries, 1);
    lnx_tensor mask = RANDOM(LNX_FLOAT32, -1, 0, queries, keys);
    const float hidden = one_in(2) ? -INFINITY : -1e4F;
    for (int64_t q = 0; q < queries; q++) {
        const int64_t next = lnx_clamp(keys - queries + q + 1, 1, keys);
        ((int64_t *)first.data)[q] = next - window;
        ((int64_t *)end.data)[q] = next;
        for (int64_t key = 0; key < keys; key++)
            if (key < next - window || key >= next)
                ((float *)mask.data)[q * keys + key] = hidden;
    }
    t->attrs.attention.range_is_added = one_in(2);
    if (one_in(2)) {
        t->in[LNX_ATTENTION_MASK] = mask;
    } else {
        t->in[LNX_ATTENTION_FIRST] = first;
        t->in[LNX_ATTENTION_END] = end;
    }
    /* A NaN reaches the queries that its key is hidden from, so nothing may be skipped. */
    const lnx_tensor *x = &t->in[ONE_OF(LNX_ATTENTION_K, LNX_ATTENTION_V)];
    if (x->dtype != LNX_INT8 && one_in(4))
        lnx_set_real(x, lnx_tensor_count(x) - 1, NAN);
}

int main(void)
{
    for (int i = 0; i < 200; i++) {
        int64_t batch = random_int(1, 2), kv_heads = random_int(1, 3),
                heads = kv_heads * random_int(1, 3);
        int64_t queries = one_in(3) ? 1 : awkward_size(i < 190 ? 20 : 150),
                keys = awkward_size(i < 190 && (queries > 2 || one_in(2)) ? 80 : 600),
                depth = awkward_size(40);
        trial t = {&lnx_op_attention,
                   {.attention.scale = 0.4F, .attention.heads_first_kv = one_in(2)},
                   .executor = "vector",
                   .absolute = 3e-6};
        t.in[LNX_ATTENTION_Q] =
            RANDOM(LNX_FLOAT32, -1, 1, or_one(batch), or_one(queries), heads, depth);
        t.in[LNX_ATTENTION_K] = keys_or_values(&t, batch, kv_heads, keys, depth);
        t.in[LNX_ATTENTION_V] = keys_or_values(&t, batch, kv_heads, keys, awkward_size(80));
        if (!one_in(3))
            t.in[LNX_ATTENTION_MASK] = RANDOM(LNX_FLOAT32, -9, 0, or_one(batch), ONE_OF(1, heads),
                                              ONE_OF(1, queries), or_one(keys));
        if (one_in(3))
            hide_by_position(&t);
        else if (one_in(2))
            hide_keys(&t, heads);
        run_trial(&t);
    }
    return 0;
}
