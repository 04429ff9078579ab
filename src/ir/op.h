/* What a core operator is: a shape function, a reference implementation, and all that the builder,
 * the verifier, the passes and stored plans need to know about it. src/ops defines them. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cancel.h"
#include "base/error.h"
#include "ir/attrs.h"

/* One application of an operator. in has an entry for every operand that the operator can take,
 * which is NULL where an optional one is left out. */
typedef struct lnx_call {
    const struct lnx_op *op;
    const lnx_attrs *attrs;
    const lnx_tensor *const *in;
    lnx_tensor *const *out;
    size_t input_count, output_count;
    lnx_buffer *scratch;
    lnx_arena *heap;          /* Lasts for the run. Used only if lnx_allocates_results. */
    lnx_cancel_token *cancel; /* May be NULL. */
    lnx_error *error;
    size_t draw;                 /* How often a random node has run before. */
    const struct lnx_node *node; /* May be NULL, if no operand holds symbols. */
} lnx_call;

typedef enum lnx_op_trait {
    LNX_VARIADIC = 1,     /* Takes any number of operands beyond the required ones. */
    LNX_MOVES = 2,        /* Only rearranges the elements of operand 0, or of all if variadic. */
    LNX_VIEW = 4,         /* The result has the same bytes as operand 0. */
    LNX_ELEMENTWISE = 8,  /* The operands broadcast, and nothing depends on an axis. */
    LNX_READS_SHAPE = 16, /* Reads the shape of operand 0, and not its data. */
    LNX_HAS_REGIONS = 32, /* Run by the runtime, which only then learns the results' shapes. */
    LNX_RANDOM = 64,      /* Differs on each run, so it is never folded, merged or skipped. */
    LNX_PACKS = 128 /* Its executor packs constants, whose data a stored plan may then omit. */
} lnx_op_trait;

/* How passes/widen.c treats a float16 or bfloat16 result. */
typedef enum lnx_half_policy {
    LNX_HALF_AS_IS,   /* The operator runs in that type. */
    LNX_HALF_ROUNDS,  /* It runs in float32, but its operands and results are always rounded. */
    LNX_HALF_MOVES,   /* It only moves elements, so it runs in float32 if its operands do. */
    LNX_HALF_SELECTS, /* It runs in float32, and each element is an operand's but for its sign. */
    LNX_HALF_COMPUTES /* It runs in float32, and rounds, except in its selecting_kinds. */
} lnx_half_policy;

/* What lets passes/layout.c move a transpose from the operator's operands to its results. The
 * transpose is on all operands of a variadic or elementwise operator, and else on the first. */
typedef enum lnx_layout_policy {
    LNX_LAYOUT_FIXED,      /* Nothing does. */
    LNX_LAYOUT_ANY,        /* The order of the axes makes no difference. */
    LNX_LAYOUT_PER_TENSOR, /* The order makes no difference if operand 1 has one element. */
    LNX_LAYOUT_AXIS,       /* Renumbering attrs.axis does. */
    LNX_LAYOUT_AXES        /* Renumbering the axes that the axes_operand lists does. */
} lnx_layout_policy;

/* Whether a pass may fuse the result away. passes/sizes.c reads sizes only from lasting results. */
typedef enum lnx_fusion_policy { LNX_FUSIBLE, LNX_LASTING } lnx_fusion_policy;

/* A stored plan is untrusted, so it may hold an operator only if the attributes' specs, check and
 * infer together make it safe to run. They cannot vouch for such as the links in a table. A model
 * with an unstorable operator is compiled whenever it is opened. */
typedef enum lnx_storage_policy { LNX_UNSTORABLE, LNX_STORABLE } lnx_storage_policy;

/* The places where an operator turns a change in a float's last bit into a large one. */
typedef enum lnx_hazards {
    LNX_DISCONTINUITIES = 1, /* Floor, a comparison, a cast to an integer and their like. */
    LNX_SINGULARITIES = 2,   /* Where a root, a logarithm or a quotient stops being finite. */
    LNX_ALL_HAZARDS = LNX_DISCONTINUITIES | LNX_SINGULARITIES
} lnx_hazards;

typedef lnx_hazards lnx_hazards_fn(const struct lnx_node *node, size_t float_operand);
#define LNX_CONTINUOUS NULL /* Stands for the lnx_hazards_fn of an operator that has none. */

enum { LNX_ANY_RESULTS = UINT8_MAX };

/* LNX_OP in ops/ops.h makes a core operator state each policy. A plugin's has those that are 0. */
typedef struct lnx_op {
    const char *name;
    uint8_t number;                      /* Its index in lnx_core_ops, which stored plans hold. */
    uint8_t required, optional, results; /* Counts of operands and of results. */
    uint8_t traits;                      /* lnx_op_trait bits. */
    uint8_t kind_count;
    const char *const *kinds;   /* The names of attrs.kind's values, or NULL. */
    const lnx_attr_spec *attrs; /* Its other attributes, or NULL. */
    uint32_t shape_operands;    /* A bit for each operand whose contents infer reads. */

    lnx_half_policy half;
    uint32_t selecting_kinds; /* A bit for each kind that is as LNX_HALF_SELECTS. */
    lnx_layout_policy layout;
    uint8_t axes_operand;
    lnx_fusion_policy fusion;
    lnx_storage_policy storage;
    lnx_hazards_fn *hazards;

    /* Whether a node has what infer and evaluate take on trust, beyond its counts and the ranges of
     * its attributes. It may not read the results, which a stored node lacks. May be NULL. */
    bool (*check)(const struct lnx_node *node);

    /* The work of a call with known shapes, for profiles. NULL unless it multiplies matrices. */
    double (*multiply_adds)(const lnx_call *call);

    /* Checks the operands, and sets each result's type and shape. It runs while compiling, when
     * shapes may be partly known, and again when binding. Contents may be missing or hold symbols
     * while compiling, so it reads them with lnx_read_list. */
    lnx_status (*infer)(const lnx_call *call);

    /* Computes the results, after infer has accepted the same call. Operands may be misaligned.
     * It is not called when every result is empty. */
    lnx_status (*evaluate)(const lnx_call *call);
} lnx_op;

/* An operator with no shape function has its results' types from its rule. When it runs, it checks
 * its operands, and sets the results' shapes and data, which is never an operand's buffer. */
static inline bool lnx_allocates_results(const lnx_op *op)
{
    return !op->infer;
}

/* Whether the operator does more than move data or read shapes. */
static inline bool lnx_computes(const lnx_op *op)
{
    return !(op->traits & (LNX_MOVES | LNX_READS_SHAPE));
}

#define lnx_refuse(call, ...) lnx_fail((call)->error, LNX_INVALID_MODEL, __VA_ARGS__)

/* An implementation whose work can outgrow its operands and results counts that work as it goes,
 * and returns a failure at once. So a run can be stopped, and folding has a bound. */
static inline lnx_status lnx_count_work(const lnx_call *call, size_t work)
{
    return lnx_cancel_count_work(call->cancel, work, call->error);
}

/* A loop that counts no work has this in its condition, and so ends if the run is stopped. */
static inline bool lnx_poll(const lnx_call *call, size_t work)
{
    return lnx_cancel_poll(call->cancel, work);
}

/* Runs the shape function, and checks that the results are not too large to count. */
lnx_status lnx_infer(const lnx_call *call);

bool lnx_results_empty(const lnx_call *call);

/* Copies the kind and the attributes that the operator declares into zeroed storage. */
void lnx_copy_attrs(const lnx_op *op, lnx_attrs *zeroed, const lnx_attrs *from);

/* Whether a value between the bounds, plus the zero point, fits a uint8. */
bool lnx_bounds_fit_byte(float low, float high, int32_t zero);
