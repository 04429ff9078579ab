/* TreeEnsemble and its classifier and regressor, whose attributes are read into lnx_trees. */
#include "base/element.h"
#include "import/attributes.h"
#include "rules/ml/forest.h"

/* The index is the attribute aggregate_function. */
static const lnx_reduce_kind aggregates[] = {LNX_REDUCE_MEAN, LNX_REDUCE_SUM, LNX_REDUCE_MIN,
                                             LNX_REDUCE_MAX};

static const lnx_onnx_attribute *list_of(const lnx_node_context *n, const char *name, size_t count)
{
    static const int64_t nothing;
    static const lnx_string no_text;
    static const lnx_onnx_attribute empty = {.ints = &nothing, .strings = &no_text};
    if (lnx_attr_length(n, name) != count)
        lnx_invalid(n->b, "%s has %zu entries, but needs %zu", name, lnx_attr_length(n, name),
                    count);
    return lnx_attr(n, name) ? lnx_attr(n, name) : &empty;
}

/* Reads count numbers, as a list of floats or a tensor, from either of two attributes. */
static lnx_tensor numbers_of(const lnx_node_context *n, const char *name, const char *other,
                             size_t count)
{
    const lnx_onnx_attribute *given = list_of(n, lnx_attr_length(n, other) ? other : name, count);
    if (!given->tensor)
        return (lnx_tensor){LNX_FLOAT32, 1, {(int64_t)count}, (void *)given->floats};
    if (!lnx_dtype_in(given->tensor->tensor.dtype, LNX_NUMBERS))
        lnx_invalid(n->b, "%s must hold numbers", given->name);
    return given->tensor->tensor;
}

/* Allocates the lists, and reads the feature, threshold and NaN rule of the first count nodes.
 * Returns false after an error. */
static bool start_trees(lnx_node_context *n, lnx_trees *trees, const lnx_tensor *thresholds,
                        size_t count)
{
    const char *tracks = "nodes_missing_value_tracks_true";
    const int64_t *features = list_of(n, "nodes_featureids", count)->ints;
    const int64_t *nan_passes = lnx_attr_length(n, tracks) ? list_of(n, tracks, count)->ints : NULL;
    trees->nodes = lnx_rule_alloc(n, trees->node_count, sizeof *trees->nodes);
    trees->weights = lnx_rule_alloc(n, trees->weight_count, sizeof *trees->weights);
    trees->roots = lnx_rule_alloc(n, lnx_max(trees->root_count, count), sizeof *trees->roots);
    for (size_t i = 0; trees->roots && i < count; i++)
        trees->nodes[i] = (lnx_decision){.nan_passes = nan_passes && nan_passes[i],
                                         .feature = features[i],
                                         .threshold = lnx_get_real(thresholds, i)};
    return trees->roots;
}

/* ---- TreeEnsemble, whose leaves become nodes after its own ---- */

static size_t position_among(const lnx_node_context *n, int64_t index, size_t count)
{
    if (index < 0 || (size_t)index >= count)
        lnx_invalid(n->b, "there is no node or leaf %" PRId64, index);
    return (size_t)index;
}

static void read_branches(lnx_node_context *n, lnx_trees *trees, int side, size_t count)
{
    const int64_t *ids = list_of(n, side ? "nodes_falsenodeids" : "nodes_truenodeids", count)->ints;
    const int64_t *ends = list_of(n, side ? "nodes_falseleafs" : "nodes_trueleafs", count)->ints;
    for (size_t i = 0; i < count && !n->b->status; i++)
        trees->nodes[i].children[side] =
            ends[i] ? count + position_among(n, ids[i], trees->weight_count)
                    : position_among(n, ids[i], count);
}

static void lower_ensemble(lnx_builder *b, lnx_node_context *n)
{
    size_t count = lnx_attr_length(n, "nodes_modes"), leaves = lnx_attr_length(n, "leaf_targetids");
    lnx_tensor tests = numbers_of(n, "nodes_modes", "", count);
    lnx_tensor thresholds = numbers_of(n, "nodes_splits", "", count);
    lnx_tensor weights = numbers_of(n, "leaf_weights", "", leaves);
    lnx_tensor members =
        numbers_of(n, "membership_values", "", lnx_attr_length(n, "membership_values"));
    uint64_t aggregate = (uint64_t)lnx_attr_int(n, "aggregate_function");
    if (aggregate >= LNX_COUNT_OF(aggregates))
        lnx_invalid(b, "aggregate_function is out of range");
    lnx_trees trees = {.node_count = count + leaves,
                       .weight_count = leaves,
                       .root_count = lnx_attr_length(n, "tree_roots"),
                       .members = &members,
                       .target_count = lnx_attr_int(n, "n_targets"),
                       .aggregate = aggregates[aggregate % LNX_COUNT_OF(aggregates)]};
    if (!start_trees(n, &trees, &thresholds, count))
        return;
    for (size_t i = 0; i < count; i++) {
        trees.nodes[i].test = (lnx_tree_test)lnx_get_int(&tests, i);
        if ((uint64_t)lnx_get_int(&tests, i) > LNX_IS_MEMBER)
            lnx_invalid(b, "node %zu has an unknown mode", i);
    }
    read_branches(n, &trees, 0, count);
    read_branches(n, &trees, 1, count);
    const int64_t *targets = lnx_attr(n, "leaf_targetids")->ints;
    for (size_t i = 0; i < leaves; i++) {
        trees.nodes[count + i].test = LNX_IS_LEAF;
        trees.weights[i] = (lnx_leaf_weight){count + i, targets[i], lnx_get_real(&weights, i)};
        if (!lnx_attr(n, "n_targets") && targets[i] >= trees.target_count)
            trees.target_count = lnx_clamp(targets[i], 0, INT32_MAX) + 1;
    }
    for (size_t i = 0; i < trees.root_count; i++)
        trees.roots[i] = position_among(n, lnx_attr(n, "tree_roots")->ints[i], count);
    lnx_value *y = lnx_transform_scores(b, lnx_emit_forest(n, &trees),
                                        (lnx_post_transform)lnx_attr_int32(n, "post_transform"));
    lnx_cast_output(n, y);
}

/* ---- The classifier and the regressor, which name a node by its tree and an id ---- */

typedef struct node_name {
    int64_t tree, id;
} node_name;

typedef struct directory {
    lnx_node_context *n;
    node_name *names;
    lnx_map by_name, roots_by_tree;
} directory;

static size_t node_named(const directory *d, int64_t tree, int64_t id)
{
    const node_name *found = lnx_map_get(&d->by_name, &(node_name){tree, id}, sizeof *found);
    if (!found)
        lnx_invalid(d->n->b, "tree %" PRId64 " has no node %" PRId64, tree, id);
    return found ? (size_t)(found - d->names) : 0;
}

/* Returns false if the map already had the key. */
static bool add_key(const directory *d, lnx_map *map, const node_name *name, size_t size)
{
    if (lnx_map_get(map, name, size))
        return false;
    if (!lnx_map_put(map, name, size, name))
        lnx_reject(d->n->b, LNX_OUT_OF_MEMORY, "out of memory");
    return true;
}

static void link_nodes(directory *d, lnx_trees *trees)
{
    lnx_node_context *n = d->n;
    size_t count = trees->node_count;
    const int64_t *tree_ids = list_of(n, "nodes_treeids", count)->ints;
    const int64_t *ids = list_of(n, "nodes_nodeids", count)->ints;
    const int64_t *children[] = {list_of(n, "nodes_truenodeids", count)->ints,
                                 list_of(n, "nodes_falsenodeids", count)->ints};
    const lnx_string *tests = list_of(n, "nodes_modes", count)->strings;
    bool *is_child = lnx_rule_alloc(n, count, sizeof *is_child);
    d->names = lnx_rule_alloc(n, count, sizeof *d->names);
    if (!is_child || !d->names)
        return;
    for (size_t i = 0; i < count; i++) {
        d->names[i] = (node_name){tree_ids[i], ids[i]};
        int test = lnx_find_word(
            "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF",
            tests[i]);
        if (test < 0 || !add_key(d, &d->by_name, &d->names[i], sizeof *d->names))
            lnx_invalid(n->b, "node %zu has an unknown mode, or another's id", i);
        trees->nodes[i].test = (lnx_tree_test)test;
    }
    for (size_t i = 0; i < count; i++) {
        for (int side = 0; side < 2 && trees->nodes[i].test != LNX_IS_LEAF; side++) {
            trees->nodes[i].children[side] = node_named(d, tree_ids[i], children[side][i]);
            is_child[trees->nodes[i].children[side]] = true;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (!is_child[i] && add_key(d, &d->roots_by_tree, &d->names[i], sizeof d->names->tree))
            trees->roots[trees->root_count++] = i;
}

#define WEIGHT_ATTRIBUTES(prefix)                                           \
    (const char *const[])                                                   \
    {                                                                       \
        prefix "treeids", prefix "nodeids", prefix "ids", prefix "weights", \
            prefix "weights_as_tensor"                                      \
    }

static lnx_trees read_named_trees(lnx_node_context *n, const char *const names[5])
{
    lnx_trees trees = {.node_count = lnx_attr_length(n, "nodes_modes"),
                       .weight_count = lnx_attr_length(n, names[0]),
                       .aggregate = LNX_REDUCE_SUM};
    const int64_t *ids[3];
    for (size_t i = 0; i < 3; i++)
        ids[i] = list_of(n, names[i], trees.weight_count)->ints;
    lnx_tensor weights = numbers_of(n, names[3], names[4], trees.weight_count);
    lnx_tensor thresholds =
        numbers_of(n, "nodes_values", "nodes_values_as_tensor", trees.node_count);
    lnx_arena arena = {0};
    directory d = {.n = n, .by_name.arena = &arena, .roots_by_tree.arena = &arena};
    if (start_trees(n, &trees, &thresholds, trees.node_count))
        link_nodes(&d, &trees);
    for (size_t i = 0; i < trees.weight_count && !n->b->status; i++)
        trees.weights[i] = (lnx_leaf_weight){node_named(&d, ids[0][i], ids[1][i]), ids[2][i],
                                             lnx_get_real(&weights, i)};
    lnx_arena_free(&arena);
    return trees;
}

/* Returns the trees' scores plus the base values. A single column takes the last base value. */
static lnx_value *scores_of(lnx_node_context *n, const lnx_trees *trees)
{
    lnx_builder *b = n->b;
    lnx_value *y = lnx_emit_forest(n, trees);
    lnx_value *base = LNX_FIRST_ATTR(n, "base_values", "base_values_as_tensor");
    if (base && trees->target_count == 1)
        base = lnx_sublist(b, base, -1, INT64_MAX);
    return base ? lnx_binary_onto(b, LNX_ADD, y, lnx_cast(b, base, y->type.dtype)) : y;
}

static void lower_regressor(lnx_builder *b, lnx_node_context *n)
{
    lnx_trees trees = read_named_trees(n, WEIGHT_ATTRIBUTES("target_"));
    trees.target_count = lnx_attr(n, "n_targets") ? lnx_attr_int(n, "n_targets") : 1;
    trees.aggregate = aggregates[lnx_attr_choice(n, "aggregate_function", "AVERAGE SUM MIN MAX")];
    lnx_value *y = lnx_transform_scores(b, scores_of(n, &trees), lnx_read_transform(n));
    n->out[0] = lnx_cast(b, y, LNX_FLOAT32);
}

/* With two classes, exporters weigh one only. Its sum is then the second class's probability, or,
 * if a weight is negative or a transform follows, that class's margin. */
static void lower_classifier(lnx_builder *b, lnx_node_context *n)
{
    lnx_trees trees = read_named_trees(n, WEIGHT_ATTRIBUTES("class_"));
    lnx_value *labels = lnx_class_labels(n);
    lnx_post_transform transform = lnx_read_transform(n);
    if (b->status)
        return;
    bool is_binary = labels->type.dims[0] == 2;
    bool is_probability = transform == LNX_AS_IS || transform == LNX_BY_PROBIT;
    for (size_t i = 0; i < trees.weight_count; i++) {
        is_binary &= trees.weights[i].target == trees.weights[0].target;
        is_probability &= trees.weights[i].weight >= 0;
    }
    for (size_t i = 0; is_binary && i < trees.weight_count; i++)
        trees.weights[i].target = 0;
    trees.target_count = is_binary ? 1 : labels->type.dims[0];
    lnx_value *scores = scores_of(n, &trees);
    if (is_binary)
        scores = lnx_both_classes(b, scores, is_probability);
    n->out[0] = lnx_best_label(b, scores, labels);
    n->out[1] = lnx_cast(b, lnx_transform_scores(b, scores, transform), LNX_FLOAT32);
}

#define NODES                                                                                     \
    "nodes_falsenodeids:I nodes_featureids:I nodes_hitrates:F nodes_missing_value_tracks_true:I " \
    "nodes_modes:S nodes_nodeids:I nodes_treeids:I nodes_truenodeids:I nodes_values:F "           \
    "base_values:F post_transform:s=NONE "
#define TENSORS "base_values_as_tensor:t nodes_hitrates_as_tensor:t nodes_values_as_tensor:t "
#define CLASSES                                                                               \
    NODES "class_ids:I class_nodeids:I class_treeids:I class_weights:F classlabels_int64s:I " \
          "classlabels_strings:S "
#define TARGETS                                                                                  \
    NODES "aggregate_function:s=SUM n_targets:i target_ids:I target_nodeids:I target_treeids:I " \
          "target_weights:F "

const lnx_rule lnx_tree_rules[] = {
    LNX_RULE("TreeEnsemble", 5, LNX_LATEST_ML, {1, 1}, {1, 1},
             "aggregate_function:i=1 leaf_targetids:I! leaf_weights:t! membership_values:t "
             "n_targets:i nodes_falseleafs:I! nodes_falsenodeids:I! nodes_featureids:I! "
             "nodes_hitrates:t nodes_missing_value_tracks_true:I nodes_modes:t! nodes_splits:t! "
             "nodes_trueleafs:I! nodes_truenodeids:I! post_transform:i=0 tree_roots:I!",
             lower_ensemble),
    LNX_RULE("TreeEnsembleClassifier", 1, 2, {1, 1}, {2, 2}, CLASSES, lower_classifier),
    LNX_RULE("TreeEnsembleClassifier", 3, LNX_LATEST_ML, {1, 1}, {2, 2},
             CLASSES TENSORS "class_weights_as_tensor:t", lower_classifier),
    LNX_RULE("TreeEnsembleRegressor", 1, 2, {1, 1}, {1, 1}, TARGETS, lower_regressor),
    LNX_RULE("TreeEnsembleRegressor", 3, LNX_LATEST_ML, {1, 1}, {1, 1},
             TARGETS TENSORS "target_weights_as_tensor:t", lower_regressor),
    {0},
};
