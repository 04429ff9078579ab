/* IoBinding: the arguments of Run, kept by name. */
#include <stdlib.h>
#include <string.h>

#include "run.h"

/* Each list has room for all the ports of its kind, and holds them in the order of binding. */
typedef struct bound {
    const char **names; /* They are the model's. */
    OrtValue **values;
    size_t count;
} bound;

struct OrtIoBinding {
    OrtSession *session;
    bound inputs, outputs;
    bool *is_on_device;   /* By bound output: whether runs allocate it. */
    OrtValue **arguments; /* Room for the outputs of one call. */
};

static void clear(bound *list)
{
    while (list->count)
        ReleaseValue(list->values[--list->count]);
}

void ClearBoundInputs(OrtIoBinding *binding)
{
    clear(&binding->inputs);
}

void ClearBoundOutputs(OrtIoBinding *binding)
{
    clear(&binding->outputs);
}

static bool create_list(bound *list, size_t capacity)
{
    list->names = calloc(capacity + 1, sizeof *list->names);
    list->values = calloc(capacity + 1, sizeof *list->values);
    return list->names && list->values;
}

static void destroy_list(bound *list)
{
    clear(list);
    free(list->names);
    free(list->values);
}

void ReleaseIoBinding(OrtIoBinding *binding)
{
    if (!binding)
        return;
    destroy_list(&binding->inputs);
    destroy_list(&binding->outputs);
    free(binding->is_on_device);
    free(binding->arguments);
    free(binding);
}

OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **out)
{
    const lnx_model *model = session->model;
    const size_t inputs = lnx_model_input_count(model) + lnx_model_overridable_count(model);
    const size_t outputs = lnx_model_output_count(model);
    OrtIoBinding *binding = *out = calloc(1, sizeof *binding);
    if (binding && create_list(&binding->inputs, inputs) &&
        create_list(&binding->outputs, outputs) &&
        (binding->is_on_device = calloc(outputs + 1, sizeof(bool))) &&
        (binding->arguments = calloc(outputs + 1, sizeof(OrtValue *)))) {
        binding->session = session;
        return NULL;
    }
    ReleaseIoBinding(binding);
    *out = NULL;
    return ort_no_memory();
}

/* Shares the value, and returns its position in the list. */
static size_t put(bound *list, const lnx_port *port, const OrtValue *value)
{
    size_t i = 0;
    while (i < list->count && list->names[i] != lnx_port_name(port))
        i++;
    OrtValue *former = i < list->count ? list->values[i] : NULL;
    list->count += !former;
    list->names[i] = lnx_port_name(port);
    list->values[i] = ort_value_share(value);
    ReleaseValue(former);
    return i;
}

OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value)
{
    const lnx_model *model = binding->session->model;
    size_t index;
    ORT_TRY(ort_find_input(model, name, binding->inputs.count, &index));
    put(&binding->inputs, ort_input(model, index), value);
    return NULL;
}

OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value)
{
    const lnx_model *model = binding->session->model;
    size_t index;
    ORT_TRY(ort_find_output(model, name, binding->outputs.count, &index));
    binding->is_on_device[put(&binding->outputs, lnx_model_output(model, index), value)] =
        !value->tensor;
    return NULL;
}

OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name, const OrtMemoryInfo *memory)
{
    OrtValue *nothing;
    ORT_TRY(ort_value_adopt(NULL, &nothing));
    OrtStatus *status = BindOutput(binding, name, nothing);
    ReleaseValue(nothing);
    return status;
}

/* onnxruntime writes into the value of the run before, and a caller who still holds that value may
 * rely on it. Otherwise the new one replaces it, with no copy. */
static OrtStatus *keep_output(OrtValue **kept, OrtValue *made)
{
    OrtValue *former = *kept;
    const bool overwrites = former->references > 1 && ort_is_plain(ort_value_dtype(former)) &&
                            made->tensor && ort_are_alike(former->tensor, made->tensor);
    OrtStatus *status =
        overwrites ? ort_copy_elements(former, 0, made->tensor, 0, lnx_tensor_count(made->tensor))
                   : NULL;
    *kept = overwrites ? former : made;
    ReleaseValue(overwrites ? made : former);
    return status;
}

OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                          const OrtIoBinding *binding)
{
    const bound *inputs = &binding->inputs, *outputs = &binding->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        binding->arguments[i] = binding->is_on_device[i] ? NULL : outputs->values[i];
    ORT_TRY(Run(session, options, inputs->names, (const OrtValue *const *)inputs->values,
                inputs->count, outputs->names, outputs->count, binding->arguments));
    for (size_t i = 0; i < outputs->count; i++)
        if (binding->is_on_device[i])
            ORT_TRY(keep_output(&outputs->values[i], binding->arguments[i]));
    return NULL;
}

OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator, char **text,
                               size_t **lengths, size_t *count)
{
    const bound *outputs = &binding->outputs;
    *text = NULL;
    *lengths = NULL;
    if (!(*count = outputs->count))
        return NULL;
    size_t total = 0;
    for (size_t i = 0; i < *count; i++)
        total += strlen(outputs->names[i]);
    if (!(*text = allocator->allocate(allocator, total)))
        return ort_no_memory();
    if (!(*lengths = allocator->allocate(allocator, *count * sizeof **lengths))) {
        allocator->free(allocator, *text);
        return ort_no_memory();
    }
    for (size_t i = 0, at = 0; i < *count; at += (*lengths)[i++])
        memcpy(*text + at, outputs->names[i], (*lengths)[i] = strlen(outputs->names[i]));
    return NULL;
}

OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                OrtValue ***out, size_t *count)
{
    *out = NULL;
    *count = binding->outputs.count;
    if (*count && !(*out = allocator->allocate(allocator, *count * sizeof **out)))
        return ort_no_memory();
    for (size_t i = 0; i < *count; i++)
        (*out)[i] = ort_value_share(binding->outputs.values[i]);
    return NULL;
}
