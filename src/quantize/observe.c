/* An operator that a plugin adds reads each observed value, and gives 1. The value's readers read
 * its product with that, which keeps the operator in the graph, and is made in place. */
#include "quantize/observe.h"

#include "plugin/host.h"

#define DOMAIN_NAME "lonnx.quantize"

static void give_scalar(lnx_invocation *call)
{
    call->outputs[0] = (lnx_array){.dtype = LNX_FLOAT32};
}

/* An attribute holds the observer's address, since a plugin's entry point has no argument. */
static void show(lnx_invocation *call)
{
    lnx_observer *o;
    memcpy(&o, call->host->attribute(call, "observer")->ints, sizeof(lnx_observer *));
    const lnx_array *in = &call->inputs[0];
    lnx_tensor x = {in->dtype, in->rank, .data = in->data};
    memcpy(x.dims, in->dims, sizeof x.dims);
    *(float *)call->outputs[0].data = 1;
    if (!o->context || !lnx_tensor_count(&x)) /* There is no context while a constant is folded. */
        return;
    lnx_budget *inner = lnx_current_budget();
    lnx_thread_local_set(o->budget);
    o->status = o->observe(o->user, (size_t)*call->host->attribute(call, "index")->ints, &x,
                           o->model->threads, &o->error);
    lnx_thread_local_set(inner);
    if (o->status != LNX_OK)
        call->host->fail(call, "");
}

static void add_operator(const lnx_host *host, lnx_plugin *plugin)
{
    const lnx_operator definition = {
        sizeof definition,      DOMAIN_NAME,          "Observe",  1, 1, 1, 1, 1, 1,
        "observer:i! index:i!", .shape = give_scalar, .run = show};
    host->add_operator(plugin, &definition);
}

static lnx_edit_value *cast(lnx_editor *e, lnx_edit_value *x, lnx_dtype from, lnx_dtype to)
{
    return from == to ? x : LNX_EDIT_ADD(e, x->name, "Cast", LNX_WITH(LNX_INT("to", to)), x);
}

/* Gives the value that x's readers now read. */
static lnx_edit_value *insert(lnx_observer *o, lnx_editor *e, lnx_edit_value *x, size_t index)
{
    int64_t address = 0;
    memcpy(&address, &o, sizeof(lnx_observer *));
    lnx_edit_after(e, x);
    lnx_edit_value *y = cast(e, x, x->type.dtype, LNX_FLOAT32);
    if (o->channels_last && o->channels_last[index]) {
        int64_t order[LNX_MAX_RANK] = {0};
        for (int axis = 1; axis < x->type.rank; axis++)
            order[axis] = axis + 1 < x->type.rank ? axis + 1 : 1;
        y = LNX_EDIT_ADD(e, x->name, "Transpose",
                         LNX_WITH(LNX_INT_LIST("perm", order, x->type.rank)), y);
    }
    y = LNX_EDIT_ADD(e, x->name, DOMAIN_NAME ":Observe",
                     LNX_WITH(LNX_INT("observer", address), LNX_INT("index", (int64_t)index)), y);
    y = LNX_EDIT_ADD(e, x->name, "Mul", NULL, x, cast(e, y, LNX_FLOAT32, x->type.dtype));
    lnx_edit_replace(e, x, y);
    return y;
}

static lnx_status compile(lnx_observer *o, const lnx_draft *draft, const lnx_options *options,
                          lnx_error *error)
{
    lnx_options own = {0};
    lnx_status status = lnx_options_copy(&own, options, error);
    if (status == LNX_OK)
        status = lnx_plugins_add(&own.plugins, DOMAIN_NAME, add_operator, error);
    if (status == LNX_OK)
        status = lnx_model_from_onnx(&draft->model, "the float model", &own, &o->model, error);
    lnx_options_clear(&own);
    return status == LNX_OK ? lnx_context_create(o->model, &o->context, error) : status;
}

lnx_status lnx_observer_open(lnx_observer *o, lnx_draft *draft, lnx_edit_value *const *values,
                             size_t count, const lnx_options *options, lnx_error *error)
{
    lnx_editor *e = &draft->editor;
    o->budget = lnx_current_budget();
    lnx_edit_value **products = lnx_edit_alloc(e, count, sizeof(lnx_edit_value *));
    if (!products)
        return lnx_no_memory(error);
    for (size_t i = 0; i < count; i++)
        products[i] = insert(o, e, values[i], i);
    LNX_TRY(lnx_draft_finish(draft, error));
    for (size_t i = count; i-- > 0;)
        lnx_edit_replace(e, products[i], values[i]);
    lnx_edit_sweep(e);
    return compile(o, draft, options, error);
}

void lnx_observer_close(lnx_observer *o)
{
    lnx_context_destroy(o->context);
    lnx_model_close(o->model);
    *o = (lnx_observer){0};
}
