#include "quantize/batches.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "api/context.h"
#include "base/element.h"
#include "formats/identify.h"
#include "formats/npz.h"
#include "os/folder.h"

/* One batch in HELD_SHARE is held back. More than MAX_HELD would barely change the measurement. */
enum { HELD_SHARE = 8, MAX_HELD = 32 };

#define refuse(...) lnx_fail(error, LNX_INVALID_INPUT, __VA_ARGS__)

/* ---- Listing ---- */

static bool names_batch(const char *name)
{
    const char *dot = strrchr(name, '.');
    char extension[sizeof ".npz" + 1] = "";
    for (size_t i = 0; dot && dot[i] && i < sizeof extension - 1; i++)
        extension[i] = (char)tolower((unsigned char)dot[i]);
    return strcmp(extension, ".npz") == 0 || strcmp(extension, ".npy") == 0;
}

typedef struct listing {
    lnx_batches *batches;
    const char *folder, *separator;
} listing;

/* A hidden file is no batch, since macOS leaves ._NAME beside a file that it copies. */
static lnx_status add_file(void *user, const char *name, lnx_error *error)
{
    const listing *l = user;
    if (*l->folder && (*name == '.' || !names_batch(name)))
        return LNX_OK;
    lnx_batches *b = l->batches;
    lnx_path_list *entry = lnx_arena_alloc(&b->arena, 1, sizeof *entry);
    const char *path = lnx_arena_format(&b->arena, "%s%s%s", l->folder, l->separator, name);
    if (!entry || !path)
        return lnx_no_memory(error);
    *entry = (lnx_path_list){path, b->files};
    b->files = entry;
    b->count++;
    return LNX_OK;
}

static lnx_status list_files(lnx_batches *b, const char *path, lnx_error *error)
{
    const size_t length = strlen(path);
    listing l = {b, path, (size_t)lnx_folder_length(path) == length ? "" : "/"};
    const lnx_status status = lnx_list_folder(path, add_file, &l, error);
    if (status == LNX_IO_ERROR && names_batch(path))
        return add_file(&(listing){b, "", ""}, path, error);
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", path);
    return b->count ? LNX_OK : refuse("%s: the data is empty: it has no .npz or .npy file", path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const lnx_batch *)a)->path, ((const lnx_batch *)b)->path);
}

lnx_status lnx_batches_open(lnx_batches *b, const char *path, const lnx_context *context,
                            lnx_error *error)
{
    *b = (lnx_batches){.values.arena = &b->arena};
    if (path)
        LNX_TRY(list_files(b, path, error));
    const lnx_model *model = context->model;
    b->list = lnx_arena_alloc(&b->arena, b->count + 1, sizeof *b->list);
    b->inputs = lnx_arena_alloc(&b->arena, model->input_count, sizeof *b->inputs);
    if (!b->list || !b->inputs)
        return lnx_no_memory(error);
    for (const lnx_path_list *file = b->files; file; file = file->next)
        b->list[b->calibration_count++].path = file->path;
    qsort(b->list, b->count, sizeof *b->list, compare_paths);
    for (; b->input_count < model->input_count; b->input_count++) {
        const lnx_port *port = &model->inputs[b->input_count];
        lnx_batch_input *input = &b->inputs[b->input_count];
        input->name = lnx_arena_format(&b->arena, "%s", port->name);
        input->type = port->type;
        if (!input->name || !lnx_map_put_name(&b->values, input->name, &input->value))
            return lnx_no_memory(error);
    }
    return LNX_OK;
}

void lnx_batches_close(lnx_batches *b)
{
    for (size_t i = 0; i < b->input_count; i++)
        lnx_buffer_free(&b->inputs[i].storage);
    lnx_arena_free(&b->arena);
}

/* ---- Reading ---- */

/* NumPy's default types are seldom the model's, so floats and integers may have any width. */
static bool is_convertible(lnx_dtype from, lnx_dtype to)
{
    const unsigned family = lnx_dtype_in(from, LNX_FLOATS) ? LNX_FLOATS : LNX_INTEGERS | LNX_BOOLS;
    return lnx_dtype_in(from, family) && lnx_dtype_in(to, family);
}

static lnx_status convert(lnx_batch_input *input, lnx_error *error)
{
    const lnx_tensor from = input->value, *to = &input->value;
    lnx_buffer stored = input->storage;
    input->storage = (lnx_buffer){0};
    input->value.dtype = input->type.dtype;
    lnx_status status = lnx_buffer_reserve(&input->storage, lnx_tensor_bytes(to), error);
    input->value.data = input->storage.data;
    const bool is_float = lnx_dtype_in(to->dtype, LNX_FLOATS);
    for (size_t i = 0, count = lnx_tensor_count(to); status == LNX_OK && i < count; i++) {
        const double x = lnx_get_real(&from, i);
        if (is_float)
            lnx_set_real(to, i, x);
        else
            lnx_set_int(to, i, lnx_get_int(&from, i));
        if (is_float ? isfinite(x) && !isfinite(lnx_get_real(to, i)) : lnx_get_real(to, i) != x)
            status = refuse("input \"%.200s\" is %s, which cannot hold %g", input->name,
                            lnx_dtype_name(to->dtype), x);
    }
    lnx_buffer_free(&stored);
    return status;
}

static lnx_status check_value(lnx_batch_input *input, lnx_error *error)
{
    const lnx_tensor *type = &input->type, *value = &input->value;
    lnx_tensor converted = *value;
    if (is_convertible(value->dtype, type->dtype))
        converted.dtype = type->dtype;
    if (type->rank == 0 && lnx_is_single(value))
        converted.rank = 0;
    if (lnx_types_conflict(&converted, type))
        return refuse("input \"%.200s\" must be %s, but has the type and shape %s%s", input->name,
                      LNX_TYPE(type), LNX_TYPE(value),
                      value->rank == type->rank - 1 ? ": add the batch's axis, as x[None] does"
                                                    : "");
    if (value->dtype != type->dtype)
        LNX_TRY(convert(input, error));
    const size_t count = lnx_dtype_in(value->dtype, LNX_FLOATS) ? lnx_tensor_count(value) : 0;
    for (size_t i = 0; i < count; i++) {
        const double x =
            value->dtype == LNX_FLOAT32 ? ((float *)value->data)[i] : lnx_get_real(value, i);
        if (!isfinite(x))
            return refuse("input \"%.200s\" is not finite: element %zu is %s", input->name, i,
                          isnan(x) ? "NaN" : "infinite");
    }
    return LNX_OK;
}

static lnx_status read_arrays(lnx_batches *b, const lnx_file *file, lnx_error *error)
{
    if (lnx_npz_detect(file)) {
        lnx_npz npz;
        LNX_TRY(lnx_npz_open(&npz, file, error));
        for (lnx_batch_input *input = b->inputs; input < b->inputs + b->input_count; input++)
            LNX_TRY(lnx_npz_read(&npz, input->name, &input->value, &input->storage, error));
        return LNX_OK;
    }
    LNX_TRY(lnx_file_load(file, file->bytes, NULL, NULL, error));
    if (!lnx_npy_detect(file->bytes)) {
        const lnx_file_kind *kind = lnx_identify(file->bytes);
        return refuse("not an .npz or .npy file%s%s: save each batch with numpy.savez",
                      kind ? " but " : "", kind ? kind->name : "");
    }
    if (b->input_count != 1)
        return refuse("a .npy file holds one array, but the model has %zu inputs: save each batch "
                      "with numpy.savez, named as the inputs",
                      b->input_count);
    return lnx_npy_read(file->bytes, &b->inputs->value, &b->inputs->storage, error);
}

/* Some of a batch's arrays may be empty, as a decoder's caches are. */
static lnx_status read_values(lnx_batches *b, const lnx_batch *batch, lnx_error *error)
{
    lnx_file file;
    lnx_status status = lnx_file_open(&file, batch->path, LNX_READ, error);
    if (status == LNX_OK)
        status = read_arrays(b, &file, error);
    lnx_file_close(&file);
    LNX_TRY(status);
    bool has_elements = false;
    for (lnx_batch_input *input = b->inputs; input < b->inputs + b->input_count; input++) {
        LNX_TRY(check_value(input, error));
        lnx_tensor *value = &input->value;
        has_elements |= lnx_tensor_count(value) != 0;
        if (!batch->end)
            continue;
        if (lnx_dim(value, 0) < batch->end)
            return refuse("the file has changed");
        const size_t row_bytes = lnx_tensor_bytes(value) / (size_t)value->dims[0];
        value->data = (char *)value->data + (size_t)batch->start * row_bytes;
        value->dims[0] = batch->end - batch->start;
    }
    return has_elements ? LNX_OK : refuse("the batch is empty: its arrays have no elements");
}

lnx_status lnx_read_batch(lnx_batches *b, size_t index, const lnx_map **out, lnx_error *error)
{
    *out = &b->values;
    const lnx_batch *batch = &b->list[index];
    const lnx_status status = b->read == batch ? LNX_OK : read_values(b, batch, error);
    b->read = status == LNX_OK ? batch : NULL;
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", batch->path);
}

lnx_status lnx_run_batch(lnx_batches *b, size_t index, lnx_context *context, lnx_error *error)
{
    const lnx_map *values;
    LNX_TRY(lnx_read_batch(b, index, &values, error));
    const lnx_model *model = context->model;
    lnx_status status = LNX_OK;
    for (size_t i = 0; status == LNX_OK && i < model->input_count; i++) {
        const lnx_tensor *value = lnx_map_get_name(values, model->inputs[i].name);
        if (value)
            status = lnx_context_set_input(context, model->inputs[i].name, value, error);
    }
    if (status == LNX_OK)
        status = lnx_context_run(context, error);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", b->list[index].path);
}

/* ---- Holding back ---- */

/* The first axis counts samples if all inputs have it alike, and both parts of it run. */
static lnx_status split_rows(lnx_batches *b, lnx_context *context, lnx_error *error)
{
    const lnx_map *values;
    LNX_TRY(lnx_read_batch(b, 0, &values, error));
    const int64_t rows = lnx_dim(&b->inputs->value, 0);
    for (size_t i = 0; i < b->input_count; i++)
        if (rows < 2 || lnx_dim(&b->inputs[i].value, 0) != rows ||
            lnx_dtype_bits(b->inputs[i].value.dtype) < 8)
            return LNX_OK;
    const lnx_batch whole = b->list[0];
    b->list[0].end = rows - (int64_t)lnx_divide_up((size_t)rows, HELD_SHARE);
    b->list[1] = (lnx_batch){whole.path, b->list[0].end, rows};
    lnx_status status = lnx_run_batch(b, 1, context, error);
    if (status == LNX_OK)
        status = lnx_run_batch(b, 0, context, error);
    if (status == LNX_OK)
        b->count = 2;
    else
        b->list[0] = whole;
    b->read = NULL;
    return status == LNX_OUT_OF_MEMORY ? status : LNX_OK;
}

/* Those that are held back are evenly spaced, since the files may be sorted by class or length. */
lnx_status lnx_hold_back(lnx_batches *b, lnx_context *context, lnx_error *error)
{
    if (b->count == 1)
        return split_rows(b, context, error);
    const size_t held = lnx_min(lnx_divide_up(b->count, HELD_SHARE), MAX_HELD);
    for (size_t i = held; i-- > 0;) {
        lnx_batch *taken = &b->list[(2 * i + 1) * b->count / (2 * held)], batch = *taken;
        lnx_batch *last = &b->list[--b->calibration_count];
        memmove(taken, taken + 1, (size_t)(last - taken) * sizeof batch);
        *last = batch;
    }
    b->read = NULL;
    return LNX_OK;
}
