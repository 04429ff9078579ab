/* predict MODEL: runs the digits model on a drawn 1, and prints the digit that it sees. */
#include <lonnx/lonnx.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    float pixels[8][8] = {{0}}, scores[10] = {0};
    for (int y = 0; y < 8; y++)
        pixels[y][3] = pixels[y][4] = 1;

    lnx_error error = {"usage: predict MODEL"};
    lnx_model *model = NULL;
    lnx_context *context = NULL;
    lnx_tensor *input = NULL;
    int failed = argc != 2 || lnx_model_open(argv[1], NULL, &model, &error) ||
                 lnx_context_create(model, &context, &error) ||
                 lnx_tensor_wrap(LNX_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, pixels, &input, &error) ||
                 lnx_context_set_input(context, "images", input, &error) ||
                 lnx_context_set_output(context, 0, scores, sizeof scores, &error) ||
                 lnx_context_run(context, &error);

    int best = 0;
    for (int digit = 1; digit < 10; digit++)
        best = scores[digit] > scores[best] ? digit : best;
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("%d\n", best);

    lnx_tensor_destroy(input);
    lnx_context_destroy(context);
    lnx_model_close(model);
    return failed;
}
