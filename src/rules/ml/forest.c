#include "rules/ml/forest.h"

#include <math.h>

#include "base/element.h"
#include "ops/ml/forest.h"

typedef struct packer {
    lnx_node_context *n;
    const lnx_trees *trees;
    lnx_tree_node *records; /* By node. A record is copied to each slot that leads to it. */
    lnx_vote *votes;
    lnx_column *columns;
    double *sets;
    lnx_map known_columns;
    size_t packed_count, vote_count, set_size, members_read;
    int32_t features;
} packer;

/* Sorts the nodes topologically, with parents before children, and refuses a cycle. */
static const size_t *order_nodes(lnx_node_context *n, const lnx_trees *trees)
{
    size_t *parents = lnx_rule_alloc(n, trees->node_count, sizeof *parents);
    size_t *queue = lnx_rule_alloc(n, trees->node_count, sizeof *queue), queued = 0;
    if (!parents || !queue)
        return NULL;
    for (size_t i = 0; i < trees->node_count; i++)
        for (int side = 0; side < 2 && trees->nodes[i].test != LNX_IS_LEAF; side++)
            parents[trees->nodes[i].children[side]]++;
    for (size_t i = 0; i < trees->node_count; i++)
        if (!parents[i])
            queue[queued++] = i;
    for (size_t done = 0; done < queued; done++) {
        const lnx_decision *node = &trees->nodes[queue[done]];
        for (int side = 0; side < 2 && node->test != LNX_IS_LEAF; side++)
            if (!--parents[node->children[side]])
                queue[queued++] = node->children[side];
    }
    if (queued < trees->node_count)
        lnx_invalid(n->b, "a tree has a cycle");
    return queue;
}

static bool affects_result(const lnx_trees *trees, const lnx_leaf_weight *given)
{
    bool is_extreme = trees->aggregate == LNX_REDUCE_MIN || trees->aggregate == LNX_REDUCE_MAX;
    return trees->nodes[given->node].test == LNX_IS_LEAF && (given->weight != 0 || is_extreme);
}

/* Groups the weights by leaf, in their order. Vote 0 is for the leaves that have none. */
static void pack_votes(packer *p)
{
    const lnx_trees *trees = p->trees;
    size_t *next = lnx_rule_alloc(p->n, trees->node_count, sizeof *next);
    if (!next)
        return;
    for (size_t i = 0; i < trees->weight_count; i++)
        next[trees->weights[i].node] += affects_result(trees, &trees->weights[i]);
    p->votes[p->vote_count++] = (lnx_vote){0, (uint32_t)trees->target_count, true};
    for (size_t i = 0; i < trees->node_count; i++) {
        size_t count = next[i];
        next[i] = p->vote_count;
        p->records[i].threshold = count ? (double)p->vote_count : 0;
        p->vote_count += count;
        p->votes[p->vote_count - 1].is_last = true;
    }
    for (size_t i = 0; i < trees->weight_count; i++) {
        const lnx_leaf_weight *given = &trees->weights[i];
        if (given->target < 0 || given->target >= trees->target_count)
            lnx_invalid(p->n->b, "a leaf has the target %" PRId64 ", of %" PRId64, given->target,
                        trees->target_count);
        if (!affects_result(trees, given))
            continue;
        lnx_vote *vote = &p->votes[next[given->node]++];
        *vote = (lnx_vote){given->weight, (uint32_t)given->target, vote->is_last};
    }
}

static int32_t column_for(packer *p, int64_t feature, bool nan_is_least)
{
    if (feature < 0 || feature >= INT32_MAX) {
        lnx_invalid(p->n->b, "a node reads the feature %" PRId64, feature);
        return 0;
    }
    lnx_column *fresh = &p->columns[p->known_columns.count];
    *fresh = (lnx_column){(uint32_t)feature, nan_is_least};
    const lnx_column *known = lnx_map_get(&p->known_columns, fresh, sizeof *fresh);
    if (!known && !lnx_map_put(&p->known_columns, fresh, sizeof *fresh, fresh))
        lnx_reject(p->n->b, LNX_OUT_OF_MEMORY, "out of memory");
    if (feature >= p->features)
        p->features = (int32_t)feature + 1;
    return 1 + (int32_t)((known ? known : fresh) - p->columns);
}

static void pack_set(packer *p, const lnx_decision *node)
{
    const lnx_tensor *members = p->trees->members;
    p->sets[p->set_size++] = node->nan_passes && node->test != LNX_IS_UNEQUAL;
    if (node->test != LNX_IS_MEMBER)
        p->sets[p->set_size++] = node->threshold;
    else if (!members || p->members_read == lnx_tensor_count(members))
        lnx_invalid(p->n->b, "membership_values has too few sets");
    while (node->test == LNX_IS_MEMBER && members && p->members_read < lnx_tensor_count(members)) {
        double member = lnx_get_real(members, p->members_read++);
        if (isnan(member))
            break;
        p->sets[p->set_size++] = member;
    }
    p->sets[p->set_size++] = NAN;
}

/* Returns whether the test is packed as its opposite, with the children swapped. */
static bool is_negated(const lnx_decision *node)
{
    return node->test == LNX_IS_AT_LEAST || node->test == LNX_IS_ABOVE ||
           node->test == LNX_IS_UNEQUAL;
}

static lnx_tree_node pack_test(packer *p, const lnx_decision *node)
{
    lnx_tree_node record = {.threshold = node->threshold, .left = (uint32_t)p->packed_count};
    p->packed_count += 2;
    if (node->test >= LNX_IS_EQUAL) {
        record.column = ~column_for(p, node->feature, false);
        record.threshold = (double)p->set_size;
        pack_set(p, node);
        return record;
    }
    if (node->test == LNX_IS_BELOW || node->test == LNX_IS_AT_LEAST)
        record.threshold =
            node->threshold == -INFINITY ? NAN : nextafter(node->threshold, -INFINITY);
    record.column = column_for(p, node->feature, node->nan_passes != is_negated(node));
    return record;
}

/* Returns the work of visiting a node: the members that it compares, or the votes that it casts. */
static size_t own_work(const packer *p, size_t node)
{
    const lnx_tree_node *record = &p->records[node];
    size_t work = 1;
    if (p->trees->nodes[node].test == LNX_IS_LEAF) {
        for (const lnx_vote *vote = &p->votes[(size_t)record->threshold]; !vote->is_last; vote++)
            work++;
    } else if (record->column < 0) {
        while (!isnan(p->sets[(size_t)record->threshold + work]))
            work++;
    }
    return work;
}

/* Trees may share nodes, but not so many that a row's work grows with the square of the file.
 * MAX_VISITS, the most work for each item in the file, is a round figure. */
static void limit_sharing(const packer *p, const size_t *order)
{
    enum { MAX_VISITS = 64 };
    const lnx_trees *trees = p->trees;
    size_t *longest = lnx_rule_alloc(p->n, trees->node_count, sizeof *longest), work = 0;
    if (!longest)
        return;
    for (size_t i = trees->node_count; i-- > 0;) {
        const lnx_decision *node = &trees->nodes[order[i]];
        longest[order[i]] = own_work(p, order[i]);
        if (node->test != LNX_IS_LEAF)
            longest[order[i]] += lnx_max(longest[node->children[0]], longest[node->children[1]]);
    }
    for (size_t i = 0; i < trees->root_count; i++)
        work += longest[trees->roots[i]];
    if (work > MAX_VISITS * (trees->root_count + trees->node_count + p->vote_count + p->set_size))
        lnx_unsupported(p->n->b, "its trees share too many of their nodes");
}

static void copy_record(const packer *p, lnx_tree_node *packed, size_t at, size_t node)
{
    packed[at] = p->records[node];
    if (p->trees->nodes[node].test == LNX_IS_LEAF)
        packed[at].left = (uint32_t)at;
}

static lnx_value *as_bytes(lnx_builder *b, void *data, size_t count, size_t size)
{
    return lnx_constant(b, &(lnx_tensor){LNX_UINT8, 1, {(int64_t)(count * size)}, data});
}

lnx_value *lnx_emit_forest(lnx_node_context *n, const lnx_trees *trees)
{
    lnx_builder *b = n->b;
    size_t count = trees->node_count,
           members = trees->members ? lnx_tensor_count(trees->members) : 0;
    if (trees->target_count < 1 || trees->target_count > INT32_MAX)
        lnx_invalid(b, "it has %" PRId64 " targets", trees->target_count);
    if (count + trees->root_count > INT32_MAX / 2)
        lnx_unsupported(b, "%zu nodes are too many", count);
    const size_t *order = order_nodes(n, trees);
    packer p = {n,
                trees,
                lnx_rule_alloc(n, count, sizeof *p.records),
                lnx_rule_alloc(n, trees->weight_count + 1, sizeof *p.votes),
                lnx_rule_alloc(n, count, sizeof *p.columns),
                lnx_rule_alloc(n, 3 * count + members, sizeof *p.sets),
                {.arena = &b->module->arena},
                .packed_count = trees->root_count};
    if (!p.sets)
        return &b->placeholder;
    pack_votes(&p);
    for (size_t i = 0; i < count; i++)
        if (trees->nodes[i].test != LNX_IS_LEAF)
            p.records[i] = pack_test(&p, &trees->nodes[i]);
    limit_sharing(&p, order);
    lnx_tree_node *packed = lnx_rule_alloc(n, p.packed_count, sizeof *packed);
    if (!packed)
        return &b->placeholder;
    for (size_t i = 0; i < trees->root_count; i++)
        copy_record(&p, packed, i, trees->roots[i]);
    for (size_t i = 0; i < count; i++) {
        const lnx_decision *node = &trees->nodes[i];
        for (int side = 0; side < 2 && node->test != LNX_IS_LEAF; side++)
            copy_record(&p, packed, p.records[i].left + side,
                        node->children[side ^ is_negated(node)]);
    }
    bool averages = trees->aggregate == LNX_REDUCE_MEAN;
    lnx_attrs attrs = {.forest.aggregate = averages ? LNX_REDUCE_SUM : trees->aggregate,
                       .forest.features = p.features,
                       .forest.trees = (int32_t)trees->root_count,
                       .forest.targets = (int32_t)trees->target_count};
    lnx_value *y = LNX_EMIT(b, &lnx_op_forest, &attrs, lnx_flatten(b, n->in[0], -1),
                            as_bytes(b, packed, p.packed_count, sizeof *packed),
                            as_bytes(b, p.votes, p.vote_count, sizeof *p.votes),
                            as_bytes(b, p.columns, p.known_columns.count, sizeof *p.columns),
                            p.set_size ? as_bytes(b, p.sets, p.set_size, sizeof *p.sets) : NULL);
    return averages ? lnx_div_scalar(b, y, (double)trees->root_count) : y;
}
