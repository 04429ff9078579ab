/* rope and update. */
#include "trial.h"

static void try_rope(int64_t tokens)
{
    int64_t batch = random_int(1, 3), heads = random_int(1, 4), pairs = awkward_size(40);
    int64_t rest = ONE_OF(0, 0, 3), depth = 2 * pairs + rest, rows = one_in(2) ? batch : 1;
    int32_t axis = (int32_t)random_int(1, 2);
    trial t = {&lnx_op_rope,
               {.rope = {axis, rest ? (int32_t)(2 * pairs) : 0, .interleaved = one_in(2)}},
               {axis == 1 ? RANDOM(LNX_FLOAT32, -1, 1, batch, tokens, heads, depth)
                          : RANDOM(LNX_FLOAT32, -1, 1, batch, heads, tokens, depth)},
               .executor = "vector",
               .absolute = 1e-6};
    if (one_in(2))
        t.in[3] = RANDOM(LNX_INT64, 0, 8, rows, tokens);
    for (int i = 1; i <= 2; i++)
        t.in[i] = t.in[3].dtype ? RANDOM(LNX_FLOAT32, -1, 1, 9, pairs)
                                : RANDOM(LNX_FLOAT32, -1, 1, rows, tokens, pairs);
    run_trial(&t);
}

static void try_update(int64_t length)
{
    int64_t added = random_int(1, 3), depth = awkward_size(70), least = length + added;
    bool wraps = one_in(2), appends = one_in(3), tokens_first = one_in(2);
    trial t = {
        &lnx_op_cache_update,
        {.axis = 2, .cache_update = {wraps, appends, tokens_first}},
        {RANDOM(LNX_FLOAT32, -1, 1, 2, 3, length, depth),
         RANDOM(LNX_FLOAT32, -1, 1, 2, tokens_first ? added : 3, tokens_first ? 3 : added, depth)},
        .executor = "copy"};
    if (!appends) {
        t.in[2] = RANDOM(LNX_INT64, 0, (double)(wraps ? 99 : length), 2);
        t.in[3] = int_list(1, &least);
        t.constants = 1 << 3;
    }
    run_trial(&t);
}

int main(void)
{
    for (int i = 0; i < 60; i++) {
        int64_t length = awkward_size(i < 56 ? 8 : 300);
        try_rope(length);
        try_update(length - 1);
    }
    return 0;
}
