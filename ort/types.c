#include "types.h"

#include <stdlib.h>
#include <string.h>

/* One struct stands for every kind of description, so a cast only checks the kind. */
struct OrtTypeInfo {
    ONNXType kind;
    ONNXTensorElementDataType type; /* That of a tensor's elements, or of a map's keys. */
    bool has_shape;
    size_t rank;
    int64_t *dims;
    char **names;      /* By axis, or NULL where there is none. */
    OrtTypeInfo *item; /* A container's items, or a map's values. */
};

ONNXType ort_kind_of(lnx_dtype dtype)
{
    return dtype == LNX_SEQUENCE   ? ONNX_TYPE_SEQUENCE
           : dtype == LNX_MAP      ? ONNX_TYPE_MAP
           : dtype == LNX_OPTIONAL ? ONNX_TYPE_OPTIONAL
                                   : ONNX_TYPE_TENSOR;
}

/* onnxruntime numbers the element types as ONNX does, except that it has these three in another
 * order. */
ONNXTensorElementDataType ort_element_type(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT8_E8M0 ? LNX_INT2
                                    : (int)dtype - (dtype == LNX_UINT2 || dtype == LNX_INT2);
}

lnx_dtype ort_dtype(ONNXTensorElementDataType type)
{
    for (lnx_dtype dtype = LNX_FLOAT32; dtype <= LNX_FLOAT6_E3M2; dtype++)
        if (ort_element_type(dtype) == type)
            return dtype;
    return LNX_UNDEFINED;
}

/* ---- Making descriptions ---- */

static void free_shape(OrtTypeInfo *info)
{
    for (size_t axis = 0; axis < info->rank; axis++)
        free(info->names[axis]);
    free(info->names);
    free(info->dims);
}

void ReleaseTypeInfo(OrtTypeInfo *info)
{
    if (!info)
        return;
    ReleaseTypeInfo(info->item);
    free_shape(info);
    free(info);
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info)
{
    ReleaseTypeInfo(info);
}

void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo *info)
{
    ReleaseTypeInfo(info);
}

void ReleaseMapTypeInfo(OrtMapTypeInfo *info)
{
    ReleaseTypeInfo(info);
}

/* The axes that stay keep their sizes and names, and new ones have an unknown size. */
static OrtStatus *set_rank(OrtTypeInfo *info, size_t rank)
{
    int64_t *dims = calloc(rank + 1, sizeof *dims);
    char **names = calloc(rank + 1, sizeof *names);
    if (!dims || !names) {
        free(dims);
        free(names);
        return ort_no_memory();
    }
    for (size_t axis = 0; axis < rank; axis++)
        dims[axis] = axis < info->rank ? info->dims[axis] : -1;
    for (size_t axis = 0; axis < rank && axis < info->rank; axis++) {
        names[axis] = info->names[axis];
        info->names[axis] = NULL;
    }
    free_shape(info);
    *info = (OrtTypeInfo){info->kind, info->type, true, rank, dims, names, info->item};
    return NULL;
}

OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *dims, size_t rank)
{
    ORT_TRY(set_rank(info, rank));
    for (size_t axis = 0; axis < rank; axis++)
        info->dims[axis] = dims[axis];
    return NULL;
}

OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names, size_t count)
{
    ORT_TRY(set_rank(info, count > info->rank ? count : info->rank));
    for (size_t axis = 0; axis < count; axis++)
        ORT_TRY(ort_set_text(&info->names[axis], names[axis] ? names[axis] : ""));
    return NULL;
}

OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type)
{
    info->type = type;
    return NULL;
}

/* Fills a zeroed description, which needs releasing after a failure too. */
typedef OrtStatus *filler(OrtTypeInfo *info, const void *source);

static OrtStatus *describe(filler *fill, const void *source, OrtTypeInfo **out)
{
    OrtTypeInfo *info = calloc(1, sizeof *info);
    OrtStatus *status = info ? fill(info, source) : ort_no_memory();
    if (status)
        ReleaseTypeInfo(info);
    *out = status ? NULL : info;
    return status;
}

static OrtStatus *fill_copy(OrtTypeInfo *info, const void *source)
{
    const OrtTypeInfo *other = source;
    *info = (OrtTypeInfo){.kind = other->kind, .type = other->type};
    if (other->has_shape) {
        ORT_TRY(SetDimensions(info, other->dims, other->rank));
        ORT_TRY(SetSymbolicDimensions(info, (const char **)other->names, other->rank));
    }
    return other->item ? describe(fill_copy, other->item, &info->item) : NULL;
}

static OrtStatus *fill_from_port(OrtTypeInfo *info, const void *port)
{
    info->kind = ort_kind_of(lnx_port_dtype(port));
    if (info->kind == ONNX_TYPE_MAP) {
        info->type = ort_element_type(lnx_port_dtype(lnx_port_item(port, 0)));
        const OrtTypeInfo value = {.kind = ONNX_TYPE_TENSOR,
                                   .type =
                                       ort_element_type(lnx_port_dtype(lnx_port_item(port, 1)))};
        return describe(fill_copy, &value, &info->item);
    }
    if (info->kind != ONNX_TYPE_TENSOR)
        return describe(fill_from_port, lnx_port_item(port, 0), &info->item);
    info->type = ort_element_type(lnx_port_dtype(port));
    if (lnx_port_rank(port) >= 0)
        ORT_TRY(set_rank(info, (size_t)lnx_port_rank(port)));
    for (size_t axis = 0; axis < info->rank; axis++) {
        info->dims[axis] = lnx_port_dim(port, axis);
        if (lnx_port_dim_name(port, axis))
            ORT_TRY(ort_set_text(&info->names[axis], lnx_port_dim_name(port, axis)));
    }
    return NULL;
}

/* A container's first item, or a map's values, stand for all, without their shape. */
static OrtStatus *fill_from_item(OrtTypeInfo *info, const void *tensor)
{
    info->kind = tensor ? ort_kind_of(lnx_tensor_dtype(tensor)) : ONNX_TYPE_TENSOR;
    if (info->kind == ONNX_TYPE_TENSOR) {
        info->type = tensor ? ort_element_type(lnx_tensor_dtype(tensor)) : LNX_UNDEFINED;
        return NULL;
    }
    const lnx_tensor *const *items = lnx_tensor_data(tensor);
    const bool is_map = info->kind == ONNX_TYPE_MAP;
    if (is_map)
        info->type = ort_element_type(lnx_tensor_dtype(items[0]));
    return describe(fill_from_item, lnx_tensor_count(tensor) ? items[is_map] : NULL, &info->item);
}

static OrtStatus *fill_from_tensor(OrtTypeInfo *info, const void *tensor)
{
    ORT_TRY(fill_from_item(info, tensor));
    return info->item ? NULL
                      : SetDimensions(info, lnx_tensor_dims(tensor), lnx_tensor_rank(tensor));
}

OrtStatus *ort_describe_port(const lnx_port *port, OrtTypeInfo **out)
{
    return describe(fill_from_port, port, out);
}

/* A size that the model declares, and that lonnx cannot confirm, comes as a name of digits.
 * Programs size their buffers by it. */
OrtStatus *ort_describe_output(const lnx_port *port, OrtTypeInfo **out)
{
    ORT_TRY(ort_describe_port(port, out));
    for (const OrtTypeInfo *info = *out; info; info = info->item) {
        for (size_t axis = 0; axis < info->rank; axis++) {
            char *name = info->names[axis];
            if (name && *name && !name[strspn(name, "0123456789")]) {
                info->dims[axis] = strtoll(name, NULL, 10);
                *name = '\0';
            }
        }
    }
    return NULL;
}

OrtStatus *ort_describe_tensor(const lnx_tensor *tensor, OrtTypeInfo **out)
{
    return describe(fill_from_tensor, tensor, out);
}

OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out)
{
    return describe(fill_copy, &(OrtTypeInfo){.kind = ONNX_TYPE_TENSOR, .type = LNX_FLOAT32}, out);
}

/* ---- Reading them ---- */

OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *out)
{
    *out = info->kind;
    return NULL;
}

/* lonnx does not keep the denotation of a type. */
OrtStatus *GetDenotationFromTypeInfo(const OrtTypeInfo *info, const char **out, size_t *length)
{
    *out = "";
    *length = 0;
    return NULL;
}

static OrtStatus *cast(const OrtTypeInfo *info, ONNXType kind, const OrtTypeInfo **out)
{
    *out = info->kind == kind ? info : NULL;
    return NULL;
}

OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *info, const OrtTensorTypeAndShapeInfo **out)
{
    return cast(info, ONNX_TYPE_TENSOR, out);
}

OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info, const OrtSequenceTypeInfo **out)
{
    return cast(info, ONNX_TYPE_SEQUENCE, out);
}

OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **out)
{
    return cast(info, ONNX_TYPE_MAP, out);
}

OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info, const OrtOptionalTypeInfo **out)
{
    return cast(info, ONNX_TYPE_OPTIONAL, out);
}

OrtStatus *GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **out)
{
    return describe(fill_copy, info->item, out);
}

OrtStatus *GetMapValueType(const OrtMapTypeInfo *info, OrtTypeInfo **out)
{
    return GetSequenceElementType(info, out);
}

OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **out)
{
    return GetSequenceElementType(info, out);
}

OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                ONNXTensorElementDataType *out)
{
    *out = info->type;
    return NULL;
}

OrtStatus *GetMapKeyType(const OrtMapTypeInfo *info, ONNXTensorElementDataType *out)
{
    return GetTensorElementType(info, out);
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info)
{
    return info->has_shape;
}

OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out)
{
    *out = info->rank;
    return NULL;
}

OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *dims, size_t count)
{
    for (size_t axis = 0; axis < count && axis < info->rank; axis++)
        dims[axis] = info->dims[axis];
    return NULL;
}

OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t count)
{
    for (size_t axis = 0; axis < count && axis < info->rank; axis++)
        names[axis] = info->names[axis] ? info->names[axis] : "";
    return NULL;
}

/* An unknown size makes the count -1. */
OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out)
{
    *out = 1;
    for (size_t axis = 0; axis < info->rank && *out != SIZE_MAX; axis++)
        *out = info->dims[axis] < 0 ? SIZE_MAX : *out * (size_t)info->dims[axis];
    return NULL;
}
