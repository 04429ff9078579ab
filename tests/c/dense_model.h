/* A float model to quantize, and data for it. */
#pragma once

/* Writes y = x w, where each column of w sums to 0, and a .npy batch of rows in [-1, 1]. Each row
 * is shifted by up to the spread, which the float model ignores, and which ruins an int8 one. */
void write_dense_model(const char *path, const char *data_path, float spread);
