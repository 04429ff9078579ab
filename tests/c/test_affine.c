/* affine, with a scale and a bias that broadcast in every way. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static lnx_tensor parameter(int64_t rows, int64_t columns)
{
    return RANDOM(LNX_FLOAT32, -2, 2, ONE_OF(1, rows), ONE_OF(1, columns));
}

static void try_affine(int64_t rows, int64_t columns)
{
    static const float specials[] = {0, -0.0F, NAN, INFINITY, -INFINITY, 1e-40F, 3e38F};
    trial t = {&lnx_op_affine,
               {.affine = {{one_in(2), 0, one_in(2) ? 1 : INFINITY},
                           (int32_t)random_int(0, 255),
                           one_in(2)}},
               {RANDOM(LNX_FLOAT32, -3, 3, 2, rows, columns), parameter(rows, columns),
                parameter(rows, columns)},
               .executor = "vector"};
    for (size_t i = 0; i < LNX_COUNT_OF(specials); i++)
        lnx_set_real(&t.in[0], (size_t)random_int(0, 2 * rows * columns - 1), specials[i]);
    run_trial(&t);
}

int main(void)
{
    for (int i = 0; i < 60; i++)
        try_affine(awkward_size(5), awkward_size(i < 50 ? 70 : 5000));
    try_affine(1, 1);
    return 0;
}
