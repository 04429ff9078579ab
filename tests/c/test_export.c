/* An export that is too large for one file keeps its weights in a second one. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static size_t size_of(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 ? (size_t)facts.st_size : 0;
}

int main(void)
{
    char folder[] = "export-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0, "no folder to work in");
    lnx_onnx_model source = {0}, whole = {0}, split = {0};
    read_model(&source, EXAMPLES "/digits/digits_ascend.onnx");
    lnx_export_request request = {"whole.onnx", LNX_PROTOBUF_LIMIT};
    CHECK(lnx_export_model(&source, NULL, &request, &error) == LNX_OK, "%s", error.message);
    request = (lnx_export_request){"./split.onnx", size_of("whole.onnx") - 1};
    CHECK(lnx_export_model(&source, NULL, &request, &error) == LNX_OK, "%s", error.message);
    CHECK(!size_of("whole.onnx.data"), "a small model has external data");
    CHECK(size_of("split.onnx") < size_of("split.onnx.data"), "the weights did not move");

    read_model(&whole, "whole.onnx");
    read_model(&split, "split.onnx");
    CHECK(whole.graph.initializer_count == split.graph.initializer_count, "tensors were lost");
    for (size_t i = 0; i < whole.graph.initializer_count; i++) {
        const lnx_tensor *a = &whole.graph.initializers[i].tensor;
        const lnx_tensor *b = &split.graph.initializers[i].tensor;
        CHECK(lnx_shapes_equal(a, b) && memcmp(a->data, b->data, lnx_tensor_bytes(a)) == 0,
              "%s changed", whole.graph.initializers[i].name);
    }

    /* The model's own data is not the place for the export's. */
    CHECK(!rename("split.onnx", "moved.onnx"), "cannot rename");
    lnx_onnx_model moved = {0}, again = {0};
    read_model(&moved, "moved.onnx");
    struct stat before, after;
    CHECK(!stat("split.onnx.data", &before), "no data");
    request.inline_limit = 0;
    CHECK(lnx_export_model(&moved, NULL, &request, &error) == LNX_OK, "%s", error.message);
    CHECK(!stat("split.onnx.data", &after) && before.st_ino == after.st_ino, "data was replaced");
    CHECK(!unlink("split.onnx.data"), "no data");
    read_model(&again, "split.onnx");

    CHECK(!mkfifo("pipe", 0600), "no FIFO");
    request.path = "pipe";
    CHECK(lnx_export_model(&source, NULL, &request, &error) && strstr(error.message, "second file"),
          "a FIFO was given external data");

    lnx_onnx_source_close(&moved.source);
    lnx_onnx_source_close(&again.source);
    lnx_onnx_source_close(&source.source);
    lnx_onnx_source_close(&whole.source);
    lnx_onnx_source_close(&split.source);
    CHECK(!unlink("whole.onnx") && !unlink("split.onnx") && !unlink("split.onnx.1.data") &&
              !unlink("moved.onnx") && !unlink("pipe") && !chdir("..") && !rmdir(folder),
          "other files were left behind");
    return 0;
}
