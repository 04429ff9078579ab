/* Lets a rule that needs ranks take an input of unknown rank, as after an If that may squeeze. The
 * rule is run for each rank, and branches pick at run time among the ranks that it accepts. */
#include "import/importer.h"

/* A round figure that is enough for two inputs of any rank (13 + 13 * 13 tries), and for more where
 * the first ones' ranks rule out most. */
enum { MAX_TRIES = 1000 };

typedef struct application {
    lnx_importer *importer;
    const lnx_rule *rule;
    const lnx_onnx_node *node;
    int opset, tries_left;
} application;

/* The ranks of x that the rule accepts, in rising order, each with its region. */
typedef struct cases {
    lnx_value *x;
    int count, ranks[LNX_MAX_RANK + 1];
    lnx_graph *regions[LNX_MAX_RANK + 1];
} cases;

static lnx_term **apply(application *a, lnx_term *const *arguments);

/* An input of unknown rank. NULL if there is none, or if the rule must not be run again: an export
 * records what an expansion applies, and subgraphs would multiply the tries. */
static lnx_value *find_unranked_input(const application *a, lnx_term *const *arguments)
{
    if (a->importer->recording && a->importer->recording->records_applied(a->importer))
        return NULL;
    for (size_t i = 0; i < a->node->attribute_count; i++)
        if (a->node->attributes[i].graph)
            return NULL;
    for (size_t i = 0; i < a->node->input_count; i++)
        if (arguments[i] && arguments[i]->value->type.rank < 0)
            return arguments[i]->value;
    return NULL;
}

static lnx_term **apply_at_rank(application *a, lnx_term *const *arguments, lnx_value *x, int rank)
{
    lnx_builder *b = &a->importer->b;
    int64_t any_sizes[LNX_MAX_RANK];
    for (int axis = 0; axis < LNX_MAX_RANK; axis++)
        any_sizes[axis] = -1;
    lnx_value *ranked =
        LNX_EMIT(b, &lnx_op_require_shape, &(lnx_attrs){.require.subject = LNX_AN_INPUT}, x,
                 lnx_ints(b, any_sizes, (size_t)rank));
    lnx_term **given = lnx_importer_alloc(a->importer, a->node->input_count, sizeof(lnx_term *));
    for (size_t i = 0; given && i < a->node->input_count; i++) {
        given[i] = arguments[i];
        if (given[i] && given[i]->value == x) {
            given[i] = lnx_new_term(a->importer, ranked);
            given[i]->note = b->status ? NULL : arguments[i]->note;
        }
    }
    return given ? apply(a, given) : NULL;
}

static void try_rank(application *a, lnx_term *const *arguments, cases *c, int rank)
{
    lnx_builder *b = &a->importer->b;
    size_t count = a->node->output_count;
    lnx_graph *outer = lnx_open_region(b, NULL, 0, count), *region = b->graph;
    lnx_term **results = apply_at_rank(a, arguments, c->x, rank);
    for (size_t i = 0; results && i < count; i++) {
        if (results[i] && results[i]->note)
            lnx_unsupported(b, "a dialect's result cannot leave a branch");
        region->outputs[i] = results[i] ? results[i]->value : lnx_scalar(b, LNX_BOOL, 0);
    }
    lnx_close_region(b, outer);
    if (b->status == LNX_OK) {
        c->ranks[c->count] = rank;
        c->regions[c->count++] = region;
    } else if (b->status != LNX_OUT_OF_MEMORY) {
        b->status = LNX_OK;
        b->is_malformed = false;
    }
}

/* Emits a binary search on the rank over the cases from first up to end, which are two or more. */
static void choose(lnx_builder *b, const cases *c, int first, int end, lnx_value **outputs)
{
    size_t count = c->regions[first]->output_count;
    int bounds[] = {first, (first + end) / 2, end};
    lnx_graph *halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = c->regions[bounds[i]];
        if (bounds[i + 1] - bounds[i] > 1) {
            lnx_graph *outer = lnx_open_region(b, NULL, 0, count);
            halves[i] = b->graph;
            if (!b->status)
                choose(b, c, bounds[i], bounds[i + 1], halves[i]->outputs);
            lnx_close_region(b, outer);
        }
    }
    lnx_value_type *types = lnx_builder_alloc(b, count, sizeof *types);
    for (size_t i = 0; types && i < count; i++)
        types[i] = lnx_join_types(b, lnx_type_of(halves[0]->outputs[i]),
                                  lnx_type_of(halves[1]->outputs[i]));
    lnx_value *is_lower = lnx_compare(b, LNX_LESS, lnx_shape(b, lnx_shape(b, c->x)),
                                      LNX_INTS(b, c->ranks[bounds[1]]));
    lnx_node *node = lnx_append_typed(b, &lnx_op_if, NULL, &is_lower, 1, types, outputs, count);
    if (node)
        lnx_attach_regions(b, node, halves, 2);
}

static lnx_term **join_cases(const application *a, const cases *c)
{
    size_t count = a->node->output_count;
    lnx_value **outputs = lnx_importer_alloc(a->importer, count, sizeof(lnx_value *));
    lnx_term **results = lnx_importer_alloc(a->importer, count, sizeof(lnx_term *));
    if (!outputs || !results)
        return NULL;
    choose(&a->importer->b, c, 0, c->count, outputs);
    for (size_t i = 0; i < count; i++)
        results[i] = lnx_new_term(a->importer, outputs[i]);
    return a->importer->b.status ? NULL : results;
}

static lnx_term **apply(application *a, lnx_term *const *arguments)
{
    lnx_builder *b = &a->importer->b;
    if (b->status)
        return NULL;
    lnx_term **results = lnx_run_rule_once(a->importer, a->rule, a->node, a->opset, arguments);
    if (b->status != LNX_UNSUPPORTED || b->is_malformed)
        return results;
    cases c = {.x = find_unranked_input(a, arguments)};
    if (!c.x || (a->tries_left -= LNX_MAX_RANK + 1) < 0)
        return NULL;
    b->status = LNX_OK;
    const char *message = b->error ? b->error->message : "";
    char *refusal = lnx_importer_alloc(a->importer, strlen(message) + 1, 1);
    if (!refusal)
        return NULL;
    lnx_stpcpy(refusal, message);
    for (int rank = 0; rank <= LNX_MAX_RANK && !b->status; rank++)
        try_rank(a, arguments, &c, rank);
    if (b->status)
        return NULL;
    if (c.count > 1 && a->tries_left >= 0)
        return join_cases(a, &c);
    for (int i = 0; i < c.count; i++)
        lnx_discard_region(b, c.regions[i]);
    if (c.count && a->tries_left >= 0)
        return apply_at_rank(a, arguments, c.x, c.ranks[0]);
    b->status = LNX_UNSUPPORTED;
    if (b->error)
        lnx_stpcpy(b->error->message, refusal);
    return NULL;
}

lnx_term **lnx_run_rule(lnx_importer *importer, const lnx_rule *rule, const lnx_onnx_node *node,
                        int opset, lnx_term *const *arguments)
{
    return apply(&(application){importer, rule, node, opset, MAX_TRIES}, arguments);
}
