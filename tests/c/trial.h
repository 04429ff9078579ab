/* Runs one operator on every instruction set and on several threads, against the reference
 * evaluator. All threads, and all sets but the portable one, must also agree in every byte but
 * those of a NaN. Inputs end at an unmapped page, so a kernel that reads too far crashes.
 * Operators that use a GEMM also run on one of plain_configs.h, and must agree with portable. */
#pragma once

#include "check.h"
#include "ops/ops.h"

enum { TRIAL_OPERANDS = LNX_LOWBIT_OPERANDS };

typedef struct trial {
    const lnx_op *op;
    lnx_attrs attrs;
    lnx_tensor in[TRIAL_OPERANDS]; /* An operand without a type is left out. */
    uint32_t constants;            /* A bit for each operand that is known while compiling. */
    const char *executor;          /* Names those that may be chosen. */
    double relative, absolute;     /* The tolerance for floats. Integers must be equal. */
} trial;

/* Elements are spread evenly between the bounds. The data lasts until the end of run_trial. */
lnx_tensor random_tensor(lnx_dtype dtype, int rank, const int64_t *dims, double low, double high);

#define RANDOM(dtype, low, high, ...)                                        \
    random_tensor(dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                  (int64_t[]){__VA_ARGS__}, low, high)

lnx_tensor int_list(int count, const int64_t *items);

/* A size on or beside a multiple of some vector's length, up to about the limit. */
int64_t awkward_size(int64_t limit);

/* The results that a trial has. A split gets two. */
size_t result_count(const trial *t);

/* Only the shape function: gives the first result's type, or false if the operands are refused. */
bool infer_trial(const trial *t, lnx_tensor *result);

void run_trial(const trial *t);
