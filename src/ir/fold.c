/* Constant folding, with the reference evaluator.
 *
 * Operators that only move data are also evaluated on shapes that hold symbols. That carries sizes
 * through the Shape, Gather and Concat chains that exporters write, with no algebra.
 * The limits below are round figures: any within a factor of two does. */
#include <stdlib.h>

#include "base/budget.h"
#include "base/element.h"
#include "ir/builder.h"

/* While a model is imported, its names keep constants alive that the IR cannot count. So large
 * results wait for the passes, which free each operand as soon as it has been folded. */
#define SMALL_RESULT ((size_t)16 << 10)

/* A result that dwarfs its operands, such as a huge fill, is cheaper to make at run time. */
#define FREE_GROWTH ((size_t)64 << 20)
#define GROWTH_FACTOR 8

/* A small file must not take long to compile, so folding has a budget of work. Unlike a time limit,
 * that gives the same plan on every machine. What is left is computed in each run. */
#define MAX_WORK ((size_t)1 << 27)
#define WORK_PER_BYTE 64
#define MIN_NODE_WORK 1024 /* Arithmetic on shapes folds even when the budget is spent. */
/* One node has a limit too, so that a large product leaves some of the budget for the rest. */
#define MAX_NODE_WORK ((size_t)1 << 25)
#define WORK_PER_ELEMENT 16

static size_t count_elements(lnx_value *const *values, size_t count)
{
    size_t elements = 0;
    for (size_t i = 0; i < count; i++)
        elements += values[i] ? lnx_tensor_count(&values[i]->type) : 0;
    return elements;
}

/* Gives the token the node's share of the budget, and charges it for the operands and results. */
static void set_work_limit(lnx_cancel_token *cancel, const lnx_module *module, const lnx_node *node)
{
    size_t budget =
        lnx_budget_limit(LNX_LIMIT_FOLDING, MAX_WORK + WORK_PER_BYTE * module->file_bytes);
    size_t left = budget - lnx_min(module->folded_work, budget);
    cancel->work =
        count_elements(node->in, node->input_count) + count_elements(node->out, node->output_count);
    cancel->max_work = lnx_clamp((int64_t)left, MIN_NODE_WORK,
                                 (int64_t)(MAX_NODE_WORK + WORK_PER_ELEMENT * cancel->work));
}

static bool is_worth_folding(const lnx_builder *b, const lnx_node *node)
{
    size_t operands = 0, results = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->in[i] && (!lnx_is_constant(node->in[i]) || node->in[i]->packer))
            return false;
        operands += node->in[i] ? lnx_tensor_bytes(&node->in[i]->type) : 0;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (!lnx_shape_known(&node->out[i]->type))
            return false;
        results += lnx_tensor_bytes(&node->out[i]->type);
    }
    if (node->op->traits & LNX_VIEW || results <= SMALL_RESULT)
        return true;
    return b->folds_large && results <= lnx_max(FREE_GROWTH, GROWTH_FACTOR * operands);
}

/* Whether a constant has a number that would be taken for a symbol among sizes. */
static bool looks_like_symbols(const lnx_value *value)
{
    const lnx_tensor *type = &value->type;
    for (size_t i = 0; lnx_is_constant(value) && i < lnx_tensor_count(type); i++)
        if (lnx_is_unknown(lnx_get_int(type, i)))
            return true;
    return false;
}

static bool carries_symbols(const lnx_node *node)
{
    if (!node->out[0]->type.data)
        return false;
    if (node->op->traits & LNX_READS_SHAPE)
        return true;
    if (!(node->op->traits & LNX_MOVES))
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        bool is_moved = i == 0 || node->op->traits & LNX_VARIADIC;
        const lnx_value *operand = node->in[i];
        if (operand && !(is_moved ? operand->type.data != NULL : lnx_is_constant(operand)))
            return false;
        if (node->op->traits & LNX_VARIADIC && operand && looks_like_symbols(operand))
            return false;
    }
    return true;
}

/* Evaluates the node into the given results, whose data is set, unless the token stops it. */
static bool evaluate(lnx_builder *b, const lnx_node *node, lnx_tensor *results,
                     lnx_cancel_token *cancel)
{
    lnx_tensor **tensors = calloc(node->input_count + node->output_count + 1, sizeof(lnx_tensor *));
    if (!tensors)
        return lnx_builder_accept(b, lnx_no_memory(b->error));
    for (size_t i = 0; i < node->input_count; i++)
        tensors[i] = node->in[i] ? &node->in[i]->type : NULL;
    for (size_t i = 0; i < node->output_count; i++)
        tensors[node->input_count + i] = &results[i];
    lnx_buffer scratch = {0};
    lnx_call call = lnx_node_call(node, tensors, b->error);
    call.scratch = &scratch;
    call.cancel = cancel;
    lnx_status status = lnx_results_empty(&call) ? LNX_OK : node->op->evaluate(&call);
    lnx_buffer_free(&scratch);
    free(tensors);
    return status != LNX_CANCELLED && lnx_builder_accept(b, status);
}

static bool fold_symbols(lnx_builder *b, const lnx_node *node, lnx_value **outputs)
{
    lnx_tensor *result = &node->out[0]->type;
    if (!evaluate(b, node, result, NULL))
        return false;
    for (size_t i = 0; i < lnx_tensor_count(result); i++)
        if (lnx_is_unknown(((const int64_t *)result->data)[i]))
            return false;
    outputs[0] = lnx_constant(b, result);
    return true;
}

static bool fold_constants(lnx_builder *b, const lnx_node *node, lnx_value **outputs)
{
    lnx_cancel_token cancel = {0};
    set_work_limit(&cancel, b->module, node);
    if (cancel.work > cancel.max_work)
        return false;
    lnx_tensor *results = lnx_builder_alloc(b, node->output_count, sizeof *results);
    lnx_buffer *buffers = lnx_builder_alloc(b, node->output_count, sizeof *buffers);
    if (!results || !buffers)
        return false;
    for (size_t i = 0; i < node->output_count && b->status == LNX_OK; i++) {
        results[i] = node->out[i]->type;
        lnx_builder_accept(
            b, lnx_buffer_reserve(&buffers[i], lnx_tensor_bytes(&results[i]), b->error));
        results[i].data = buffers[i].data;
    }
    bool is_done = b->status == LNX_OK && evaluate(b, node, results, &cancel);
    b->module->folded_work += lnx_min(cancel.work, cancel.max_work);
    for (size_t i = 0; i < node->output_count; i++) {
        if (is_done)
            outputs[i] = lnx_adopted_constant(b, &results[i], &buffers[i]);
        lnx_buffer_free(&buffers[i]);
    }
    return is_done;
}

bool lnx_fold(lnx_builder *b, const lnx_node *node, lnx_value **outputs)
{
    if (!node->op->evaluate || node->op->traits & LNX_RANDOM || node->op == b->unfolded)
        return false;
    if (b->keeps_nodes) {
        if (carries_symbols(node))
            evaluate(b, node, &node->out[0]->type, NULL);
        return false;
    }
    if (!is_worth_folding(b, node))
        return carries_symbols(node) && fold_symbols(b, node, outputs) && b->status == LNX_OK;
    if (node->op->traits & LNX_VIEW)
        outputs[0] = lnx_constant_view(b, &node->out[0]->type, node->in[0]);
    else if (!fold_constants(b, node, outputs))
        return false;
    return b->status == LNX_OK;
}
