/* Classifies handwritten digits through the C API.
 *
 *     classify digits_int8.onnx images.npy labels.npy
 *
 * The images are [N, 1, height, width], from 0 for paper to 1 for ink, and the labels are [N]. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(*-reserved-identifier) */

#include <lonnx/lonnx.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DIGITS_PER_ROW 4

static lnx_error error;

static void require(int condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "classify: %s\n", message);
        exit(1);
    }
}

static void check(lnx_status status)
{
    require(status == LNX_OK, error.message);
}

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

static size_t dim(const lnx_tensor *tensor, size_t axis)
{
    return (size_t)lnx_tensor_dims(tensor)[axis];
}

static size_t best_class(const lnx_tensor *scores, size_t image)
{
    size_t classes = dim(scores, 1), row = image * classes, best = 0;
    for (size_t i = 1; i < classes; i++) {
        if (lnx_tensor_number(scores, row + i) > lnx_tensor_number(scores, row + best))
            best = i;
    }
    return best;
}

static char shade(double ink)
{
    return ink > 0.75 ? '#' : ink > 0.5 ? '+' : ink > 0.25 ? '.' : ' ';
}

/* Draws the images from first up to end side by side, two characters to a pixel. */
static void draw(const lnx_tensor *images, size_t first, size_t end)
{
    size_t height = dim(images, 2), width = dim(images, 3);
    for (size_t y = 0; y < height; y++) {
        for (size_t image = first; image < end; image++) {
            fputs("  ", stdout);
            for (size_t x = 0; x < 2 * width; x++)
                putchar(shade(lnx_tensor_number(images, (image * height + y) * width + x / 2)));
        }
        putchar('\n');
    }
}

/* Shows each image over its prediction and label, and returns how many of those match. */
static size_t show(const lnx_tensor *images, const lnx_tensor *labels, const lnx_tensor *scores)
{
    size_t count = dim(images, 0), correct = 0;
    for (size_t first = 0; first < count; first += DIGITS_PER_ROW) {
        size_t end = first + DIGITS_PER_ROW < count ? first + DIGITS_PER_ROW : count;
        draw(images, first, end);
        for (size_t image = first; image < end; image++) {
            size_t predicted = best_class(scores, image);
            double label = lnx_tensor_number(labels, image);
            printf("  read %zu (label %g)", predicted, label);
            correct += (double)predicted == label;
        }
        puts("\n");
    }
    return correct;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: classify MODEL IMAGES.npy LABELS.npy\n", stderr);
        return 2;
    }

    lnx_tensor *images, *labels;
    check(lnx_tensor_load(argv[2], &images, &error));
    check(lnx_tensor_load(argv[3], &labels, &error));
    require(lnx_tensor_rank(images) == 4 && dim(images, 1) == 1,
            "the images must have shape [N, 1, height, width]");
    require(lnx_tensor_count(labels) == dim(images, 0), "each image needs one label");

    double start = now_ms();
    lnx_model *model;
    lnx_context *context;
    check(lnx_model_open(argv[1], NULL, &model, &error));
    check(lnx_context_create(model, &context, &error));
    double loaded = now_ms();
    check(lnx_context_set_input(context, "images", images, &error));
    check(lnx_context_run(context, &error));
    double finished = now_ms();

    const lnx_tensor *scores = lnx_context_output(context, 0);
    require(scores && lnx_tensor_rank(scores) == 2 && dim(scores, 0) == dim(images, 0),
            "the model must give a row of scores for each image");
    size_t correct = show(images, labels, scores);
    printf("%zu of %zu correct. Loaded in %.2f ms and ran in %.3f ms, on %s kernels.\n", correct,
           dim(images, 0), loaded - start, finished - loaded, lnx_model_isa(model));

    lnx_context_destroy(context);
    lnx_model_close(model);
    lnx_tensor_destroy(labels);
    lnx_tensor_destroy(images);
    return 0;
}
