/* The public functions that describe a model, its ports and its steps. */
#include "api/model.h"
#include "cpu/kernels/kernels.h"

const char *lnx_model_isa(const lnx_model *model)
{
    return model->kernels ? model->kernels->name : "portable";
}

size_t lnx_model_threads(const lnx_model *model)
{
    return lnx_threads_count(model->threads);
}

size_t lnx_model_input_count(const lnx_model *model)
{
    return model->input_count;
}

const lnx_port *lnx_model_input(const lnx_model *model, size_t index)
{
    return index < model->input_count ? &model->inputs[index] : NULL;
}

size_t lnx_model_overridable_count(const lnx_model *model)
{
    return model->overridable_count;
}

const lnx_port *lnx_model_overridable(const lnx_model *model, size_t index)
{
    return index < model->overridable_count ? &model->inputs[model->input_count + index] : NULL;
}

size_t lnx_model_output_count(const lnx_model *model)
{
    return model->output_count;
}

const lnx_port *lnx_model_output(const lnx_model *model, size_t index)
{
    return index < model->output_count ? &model->outputs[index] : NULL;
}

const char *lnx_port_name(const lnx_port *port)
{
    return port->name;
}

lnx_dtype lnx_port_dtype(const lnx_port *port)
{
    return port->type.dtype;
}

int lnx_port_rank(const lnx_port *port)
{
    return port->type.rank;
}

static bool has_axis(const lnx_port *port, size_t axis)
{
    return port->type.rank > 0 && axis < (size_t)port->type.rank;
}

int64_t lnx_port_dim(const lnx_port *port, size_t axis)
{
    return has_axis(port, axis) && port->type.dims[axis] >= 0 ? port->type.dims[axis] : -1;
}

const char *lnx_port_dim_name(const lnx_port *port, size_t axis)
{
    return has_axis(port, axis) ? port->dim_names[axis] : NULL;
}

const lnx_port *lnx_port_item(const lnx_port *port, size_t index)
{
    return port->items && index <= (port->type.dtype == LNX_MAP) ? &port->items[index] : NULL;
}

size_t lnx_model_step_count(const lnx_model *model)
{
    return model->step_count;
}

const char *lnx_model_step_kernel(const lnx_model *model, size_t index)
{
    return index < model->step_count ? model->steps[index]->kernel : NULL;
}

const char *lnx_model_step_source(const lnx_model *model, size_t index)
{
    if (index >= model->step_count)
        return NULL;
    const lnx_node *node = model->steps[index]->node;
    return node->sources ? node->sources : node->origin ? node->origin : "the graph";
}
