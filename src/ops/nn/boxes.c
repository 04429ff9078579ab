#include "ops/nn/boxes.h"

#include <math.h>

#include "base/elementary.h"

lnx_rotated_box lnx_read_rotated_box(const lnx_tensor *boxes, size_t index, lnx_box *bounds)
{
    double row[5];
    for (size_t i = 0; i < 5; i++)
        row[i] = lnx_get_real(boxes, 5 * index + i);
    lnx_rotated_box box = {
        {row[0], row[1]}, {fabs(row[2]) / 2, fabs(row[3]) / 2}, lnx_cos(row[4]), lnx_sin(row[4])};
    for (int axis = 0; axis < 2; axis++) {
        double reach = box.half[axis] * fabs(box.cos) + box.half[!axis] * fabs(box.sin);
        bounds->low[axis] = (float)(box.centre[axis] - reach);
        bounds->high[axis] = (float)(box.centre[axis] + reach);
    }
    return box;
}

/* A cut adds one corner to a convex polygon, but rounding may bend one, and it then grows by up to
 * half: 4, 6, 9, 13, 19. */
enum { MAX_CORNERS = 19 };

typedef struct polygon {
    int count;
    double corners[MAX_CORNERS][2];
} polygon;

/* Keeps the part of the polygon where x <= limit, and turns it by a right angle. */
static void cut_and_turn(const polygon *whole, double limit, polygon *part)
{
    part->count = 0;
    for (int i = 0; i < whole->count; i++) {
        const double *p = whole->corners[i ? i - 1 : whole->count - 1], *q = whole->corners[i];
        if ((p[0] <= limit) != (q[0] <= limit)) {
            part->corners[part->count][0] = p[1] + (q[1] - p[1]) * (limit - p[0]) / (q[0] - p[0]);
            part->corners[part->count++][1] = -limit;
        }
        if (q[0] <= limit) {
            part->corners[part->count][0] = q[1];
            part->corners[part->count++][1] = -q[0];
        }
    }
}

/* Takes b's corners into the frame of a, and cuts off what lies beyond each of a's sides. */
float lnx_rotated_overlap(const lnx_rotated_box *a, const lnx_rotated_box *b)
{
    polygon shapes[2];
    shapes[0].count = 4;
    for (int i = 0; i < 4; i++) {
        double u = i < 2 ? b->half[0] : -b->half[0], v = i % 3 ? b->half[1] : -b->half[1];
        double x = b->centre[0] - a->centre[0] + u * b->cos - v * b->sin;
        double y = b->centre[1] - a->centre[1] + u * b->sin + v * b->cos;
        shapes[0].corners[i][0] = x * a->cos + y * a->sin;
        shapes[0].corners[i][1] = y * a->cos - x * a->sin;
    }
    for (int side = 0; side < 4; side++)
        cut_and_turn(&shapes[side % 2], a->half[side % 2], &shapes[1 - side % 2]);
    double shared = 0;
    for (int i = 0; i < shapes->count; i++) {
        const double *p = shapes->corners[i ? i - 1 : shapes->count - 1], *q = shapes->corners[i];
        shared += (p[0] * q[1] - q[0] * p[1]) / 2;
    }
    double first = 4 * a->half[0] * a->half[1], second = 4 * b->half[0] * b->half[1];
    return shared > 0 && first > 0 && second > 0 ? (float)(shared / (first + second - shared)) : 0;
}
