/* Activations that are steps of their own, and the two ends of a quantized gate. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static void try_activate(int32_t kind, int64_t count)
{
    static const float specials[] = {0, -0.0F, NAN, INFINITY, -INFINITY, 1e-30F, -100, 1e30F};
    double range = (double)ONE_OF(1, 6, 50);
    trial t = {&lnx_op_activate,
               {.activate = {kind, random_real(0.1F, 1), random_real(0, 3), 6, 1.0F / 6}},
               {RANDOM(LNX_FLOAT32, -range, range, 3, count)},
               .executor = "vector",
               .relative = 6e-7,
               .absolute = kind == LNX_FUSED_GELU ? 2e-7 : 1e-35};
    for (size_t i = 0; i < LNX_COUNT_OF(specials); i++)
        lnx_set_real(&t.in[0], (size_t)random_int(0, 3 * count - 1), specials[i]);
    if (!one_in(3))
        t.in[1] = RANDOM(LNX_FLOAT32, -2, 2, ONE_OF(1, 3), ONE_OF(1, count));
    run_trial(&t);
}

static lnx_tensor operand(int64_t count)
{
    int64_t dims[] = {ONE_OF(1, 2, 2), ONE_OF(1, 19), ONE_OF(1, count, count, count)};
    int rank = (int)ONE_OF(1, 3, 3, 3);
    return random_tensor(LNX_UINT8, rank, dims + 3 - rank, 0, 255);
}

/* With these scales a product often lies within a rounding of a tie, so a quotient that is wrong
 * in its last bit shows. */
static void try_near_ties(void)
{
    lnx_qmul q = {random_real(0.01F, 1), random_real(0.01F, 1), 0, 128, 128, 128};
    q.scale = q.a_scale * q.b_scale * (float)ONE_OF(2, 6, 10);
    run_trial(&(trial){&lnx_op_qmul,
                       {.qmul = q},
                       {RANDOM(LNX_UINT8, 100, 156, 30, 70), RANDOM(LNX_UINT8, 110, 146, 70)},
                       .executor = "vector"});
}

static void try_qmul(int64_t count)
{
    /* Powers of two make many ties. */
    lnx_qmul q = {0.5F,
                  0.125F,
                  one_in(2) ? 2 : random_real(0.5F, 9),
                  (int32_t)random_int(0, 255),
                  (int32_t)random_int(0, 255),
                  (int32_t)random_int(0, 255)};
    if (one_in(2)) {
        q.a_scale = random_real(0.1F, 1);
        q.b_scale = random_real(0.01F, 0.2F);
    }
    run_trial(&(trial){
        &lnx_op_qmul, {.qmul = q}, {operand(count), operand(count)}, .executor = "vector"});
}

static void try_qmean(int64_t pixels, int64_t channels)
{
    run_trial(&(trial){&lnx_op_qmean,
                       {.qmean = {random_real(0.01F, 1), (int32_t)random_int(0, 255), one_in(2)}},
                       {RANDOM(LNX_UINT8, ONE_OF(0, 254), 255, 2, pixels, ONE_OF(1, 2), channels)},
                       .executor = "vector"});
}

int main(void)
{
    for (int i = 0; i < 40; i++) {
        int64_t count = awkward_size(i < 38 ? 150 : 9000);
        for (int32_t kind = 0; kind < LNX_FUSED_COUNT; kind++)
            try_activate(kind, count);
        for (int k = 0; k < 4; k++)
            try_qmul(count);
        try_near_ties();
        try_qmean(awkward_size(40), awkward_size(600));
    }
    try_qmean(0, 5);
    try_qmean(70000, 3);
    return 0;
}
