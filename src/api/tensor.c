/* Tensors that the caller owns, and their files. */
#include "api/tensor.h"

#include <math.h>
#include <stdlib.h>

#include "base/container.h"
#include "base/element.h"
#include "base/error.h"
#include "formats/identify.h"
#include "formats/npz.h"
#include "onnx/container_proto.h"

lnx_status lnx_tensor_wrap(lnx_dtype dtype, size_t rank, const int64_t *dims, const void *data,
                           lnx_tensor **out, lnx_error *error)
{
    *out = NULL;
    if (!lnx_dtype_valid(dtype) && !lnx_is_container(dtype))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%d is not an element type", (int)dtype);
    lnx_tensor tensor = {.dtype = dtype, .data = (void *)data};
    LNX_TRY(lnx_tensor_set_shape(&tensor, rank, dims, LNX_INVALID_ARGUMENT, error));
    if (lnx_is_container(dtype) && (rank != 1 || (dtype == LNX_MAP && dims[0] != 2)))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%s is no container", LNX_TYPE(&tensor));
    if (!data && lnx_tensor_count(&tensor))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "the data of %s is NULL", LNX_TYPE(&tensor));
    lnx_owned_tensor *owned = calloc(1, sizeof *owned);
    if (!owned)
        return lnx_no_memory(error);
    owned->tensor = tensor;
    *out = &owned->tensor;
    return LNX_OK;
}

static lnx_status read_tensor(lnx_onnx_source *source, const lnx_port *port,
                              lnx_owned_tensor *owned, lnx_error *error)
{
    if (lnx_npz_detect(&source->file)) {
        lnx_npz npz;
        LNX_TRY(lnx_npz_open(&npz, &source->file, error));
        return lnx_npz_read(&npz, port->name, &owned->tensor, &owned->storage, error);
    }
    LNX_TRY(lnx_onnx_source_load(source, &source->file, source->bytes, NULL, error));
    if (lnx_npy_detect(source->bytes))
        return lnx_npy_read(source->bytes, &owned->tensor, &owned->storage, error);
    lnx_status status = lnx_onnx_read_value(source, source->bytes, port, &owned->tensor, error);
    if (status == LNX_INVALID_MODEL && lnx_explain_input_file(source->bytes, error))
        return LNX_INVALID_INPUT;
    if (status == LNX_INVALID_MODEL && port->items)
        return lnx_fail_within(error, LNX_INVALID_INPUT, "not a sound %s",
                               lnx_dtype_name(port->type.dtype));
    if (status == LNX_INVALID_MODEL)
        return lnx_fail_within(error, LNX_INVALID_INPUT, "not a .npy file or a sound TensorProto");
    if (status == LNX_OK && !lnx_copy_deeply(&owned->arena, &owned->tensor))
        return lnx_no_memory(error);
    return status;
}

lnx_status lnx_tensor_load(const char *path, lnx_tensor **out, lnx_error *error)
{
    return lnx_port_load(&(lnx_port){0}, path, out, error);
}

lnx_status lnx_port_load(const lnx_port *port, const char *path, lnx_tensor **out, lnx_error *error)
{
    lnx_onnx_source source = {0};
    lnx_owned_tensor *owned = calloc(1, sizeof *owned);
    lnx_status status =
        owned ? lnx_onnx_source_open(&source, path, LNX_READ, error) : lnx_no_memory(error);
    if (status == LNX_OK)
        status = read_tensor(&source, port, owned, error);
    lnx_onnx_source_close(&source);
    *out = status == LNX_OK ? &owned->tensor : NULL;
    if (status == LNX_OK)
        return LNX_OK;
    lnx_tensor_destroy((lnx_tensor *)owned);
    return lnx_fail_within(error, status, "%s", path);
}

static lnx_status write_pb(FILE *stream, const void *tensor, lnx_error *error)
{
    (void)error;
    lnx_onnx_encode_value(&(lnx_wire_sink){.stream = stream}, tensor);
    return LNX_OK;
}

lnx_status lnx_tensor_save(const lnx_tensor *tensor, const char *path, lnx_file_format format,
                           lnx_error *error)
{
    lnx_file_writer *writer = format == LNX_FORMAT_PB ? write_pb : lnx_npy_write;
    return lnx_write_outputs(&(lnx_output){path, writer, tensor}, 1, error);
}

static void free_tensor(lnx_owned_tensor *owned)
{
    if (!owned)
        return;
    lnx_buffer_free(&owned->storage);
    lnx_arena_free(&owned->arena);
    free(owned);
}

void lnx_tensor_destroy(lnx_tensor *tensor)
{
    lnx_owned_tensor *owned = (lnx_owned_tensor *)tensor;
    lnx_recycler *recycler = owned ? owned->recycler : NULL;
    free_tensor(recycler ? atomic_exchange(&recycler->spare, owned) : owned);
    lnx_recycler_release(recycler);
}

lnx_buffer lnx_recycler_take(lnx_recycler *recycler)
{
    lnx_owned_tensor *spare = recycler ? atomic_exchange(&recycler->spare, NULL) : NULL;
    const lnx_buffer storage = spare ? spare->storage : (lnx_buffer){0};
    free(spare);
    return storage;
}

void lnx_recycler_release(lnx_recycler *recycler)
{
    if (!recycler || --recycler->references)
        return;
    free_tensor(recycler->spare);
    free(recycler);
}

lnx_dtype lnx_tensor_dtype(const lnx_tensor *tensor)
{
    return tensor->dtype;
}

size_t lnx_tensor_rank(const lnx_tensor *tensor)
{
    return (size_t)tensor->rank;
}

const int64_t *lnx_tensor_dims(const lnx_tensor *tensor)
{
    return tensor->dims;
}

const void *lnx_tensor_data(const lnx_tensor *tensor)
{
    return tensor->data;
}

double lnx_tensor_number(const lnx_tensor *tensor, size_t index)
{
    bool exists = lnx_dtype_in(tensor->dtype, LNX_SCALARS) && index < lnx_tensor_count(tensor);
    return exists ? lnx_get_real(tensor, index) : NAN;
}
