/* Each observed value passes through an operator that a plugin adds, which copies it. */
#include "quantize/observe.h"

#include "plugin/host.h"

#define DOMAIN_NAME "lonnx.quantize"

static void copy_shape(lnx_invocation *call)
{
    call->outputs[0] = call->inputs[0];
}

/* An attribute holds the observer's address, since a plugin's entry point has no argument. */
static void show(lnx_invocation *call)
{
    lnx_observer *o;
    memcpy(&o, call->host->attribute(call, "observer")->ints, sizeof(lnx_observer *));
    const lnx_array *in = &call->inputs[0];
    lnx_tensor x = {in->dtype, in->rank, .data = in->data};
    memcpy(x.dims, in->dims, sizeof x.dims);
    memcpy(call->outputs[0].data, x.data, lnx_tensor_bytes(&x));
    if (!o->context) /* The value is constant, and is being folded. */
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
        sizeof definition,      DOMAIN_NAME,         "Observe",  1, 1, 1, 1, 1, 1,
        "observer:i! index:i!", .shape = copy_shape, .run = show};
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
    lnx_edit_value *y =
        LNX_EDIT_ADD(e, x->name, DOMAIN_NAME ":Observe",
                     LNX_WITH(LNX_INT("observer", address), LNX_INT("index", (int64_t)index)),
                     cast(e, x, x->type.dtype, LNX_FLOAT32));
    y = cast(e, y, LNX_FLOAT32, x->type.dtype);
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
    lnx_edit_value **copies = lnx_edit_alloc(e, count, sizeof(lnx_edit_value *));
    if (!copies)
        return lnx_no_memory(error);
    for (size_t i = 0; i < count; i++)
        copies[i] = insert(o, e, values[i], i);
    LNX_TRY(lnx_draft_finish(draft, error));
    for (size_t i = count; i-- > 0;)
        lnx_edit_replace(e, copies[i], values[i]);
    lnx_edit_sweep(e);
    return compile(o, draft, options, error);
}

void lnx_observer_close(lnx_observer *o)
{
    lnx_context_destroy(o->context);
    lnx_model_close(o->model);
    *o = (lnx_observer){0};
}
