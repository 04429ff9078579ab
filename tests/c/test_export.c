/* An export that is too large for one file keeps its weights in a second one. */
#include <string.h>

#include "check.h"
#include "export/export.h"
#include "lnx/container.h"
#include "onnx/write_model.h"

static lnx_error error;

static void read_model(lnx_onnx_model *model, const char *path)
{
    CHECK(lnx_onnx_source_open(&model->source, path, LNX_READ, &error) == LNX_OK, "%s",
          error.message);
    CHECK(lnx_read_model(model, &error) == LNX_OK, "%s", error.message);
}

/* A file that is missing has a size of 0. */
static lnx_file_info info_of(const char *name)
{
    lnx_file file;
    lnx_file_open(&file, scratch_path(name), LNX_READ, NULL);
    const lnx_file_info info = file.info;
    lnx_file_close(&file);
    return info;
}

static lnx_status export_to(const char *path, lnx_onnx_model *model, size_t inline_limit)
{
    return lnx_export_model(model, NULL, &(lnx_export_request){path, inline_limit}, &error);
}

int main(void)
{
    lnx_onnx_model source = {0}, whole = {0}, split = {0};
    read_model(&source, EXAMPLES "/digits/digits_ascend.onnx");
    CHECK(!export_to(scratch_path("whole.onnx"), &source, LNX_PROTOBUF_LIMIT), "%s", error.message);
    CHECK(!export_to(scratch_path("./split.onnx"), &source, info_of("whole.onnx").size - 1), "%s",
          error.message);
    CHECK(!info_of("whole.onnx.data").size, "a small model has external data");
    CHECK(info_of("split.onnx").size < info_of("split.onnx.data").size, "the weights did not move");

    read_model(&whole, scratch_path("whole.onnx"));
    read_model(&split, scratch_path("split.onnx"));
    CHECK(whole.graph.initializer_count == split.graph.initializer_count, "tensors were lost");
    for (size_t i = 0; i < whole.graph.initializer_count; i++) {
        const lnx_tensor *a = &whole.graph.initializers[i].tensor;
        const lnx_tensor *b = &split.graph.initializers[i].tensor;
        CHECK(lnx_shapes_equal(a, b) && memcmp(a->data, b->data, lnx_tensor_bytes(a)) == 0,
              "%s changed", whole.graph.initializers[i].name);
    }

    /* The model's own data is not the place for the export's. */
    CHECK(!rename(scratch_path("split.onnx"), scratch_path("moved.onnx")), "cannot rename");
    lnx_onnx_model moved = {0}, again = {0};
    read_model(&moved, scratch_path("moved.onnx"));
    const lnx_file_id data = info_of("split.onnx.data").id;
    CHECK(!export_to(scratch_path("split.onnx"), &moved, 0), "%s", error.message);
    CHECK(lnx_path_leads_to(scratch_path("split.onnx.data"), data), "data was replaced");
    CHECK(!remove(scratch_path("split.onnx.data")) && info_of("split.onnx.1.data").size, "no data");
    read_model(&again, scratch_path("split.onnx"));

    CHECK(export_to(scratch_stream(), &source, 0) && strstr(error.message, "second file"),
          "a stream was given external data");

    lnx_onnx_source_close(&moved.source);
    lnx_onnx_source_close(&again.source);
    lnx_onnx_source_close(&source.source);
    lnx_onnx_source_close(&whole.source);
    lnx_onnx_source_close(&split.source);
    return 0;
}
