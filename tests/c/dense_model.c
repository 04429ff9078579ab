#include "dense_model.h"

#include "check.h"
#include "onnx/write_model.h"

enum { WIDTH = 32 };

void write_dense_model(const char *path, const char *data_path, float spread)
{
    float w[WIDTH][WIDTH], x[WIDTH][WIDTH];
    for (size_t row = 0; row < WIDTH; row++) {
        const float shift = random_real(-spread, spread);
        for (size_t column = 0; column < WIDTH; column++) {
            w[row][column] = row % 2 ? -w[row - 1][column] : random_real(-1, 1);
            x[row][column] = shift + random_real(-1, 1);
        }
    }
    const lnx_tensor rows = {LNX_FLOAT32, 2, {LNX_UNKNOWN, WIDTH}};
    const lnx_onnx_model model = {
        .graph = {.nodes = &(lnx_onnx_node){"dense", "MatMul", "", (const char *[]){"x", "w"},
                                            (const char *[]){"y"}, NULL, 2, 1},
                  .initializers = &(lnx_onnx_tensor){"w", {LNX_FLOAT32, 2, {WIDTH, WIDTH}, w}},
                  .inputs = &(lnx_port){"x", rows},
                  .outputs = &(lnx_port){"y", rows},
                  .node_count = 1,
                  .initializer_count = 1,
                  .input_count = 1,
                  .output_count = 1},
        .opsets = &(lnx_onnx_opset){"", 21},
        .opset_count = 1};
    const lnx_tensor batch = {LNX_FLOAT32, 2, {WIDTH, WIDTH}, x};
    lnx_error error;
    CHECK(!lnx_onnx_write_model(&model, path, LNX_PROTOBUF_LIMIT, &error) &&
              !lnx_tensor_save(&batch, data_path, LNX_FORMAT_NPY, &error),
          "%s", error.message);
}
