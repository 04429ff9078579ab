/* Reads and writes single elements of any type, at any alignment.
 *
 * The reference evaluator widens to double or int64 through these functions, and narrows after
 * each operator. For +, -, *, / and square root that gives the same bits as working in float32. */
#pragma once

#include "base/tensor.h"

/* The element's bits, zero-extended. The type must have at most 64 bits. */
uint64_t lnx_get_bits(const lnx_tensor *tensor, size_t index);
void lnx_set_bits(const lnx_tensor *tensor, size_t index, uint64_t bits);

double lnx_get_real(const lnx_tensor *tensor, size_t index);

/* Reads an element as an integer: a float is truncated, and a uint64 keeps its bits. */
int64_t lnx_get_int(const lnx_tensor *tensor, size_t index);

/* Stores a value, rounded to a float type (float8 saturates) or truncated to an integer type. */
void lnx_set_real(const lnx_tensor *tensor, size_t index, double value);

/* Stores a value, which wraps around in a narrower integer type. */
void lnx_set_int(const lnx_tensor *tensor, size_t index, int64_t value);

/* The nearest value that a float type can hold. */
double lnx_round_to(lnx_dtype dtype, double value);

/* Copies count elements between tensors of one type. */
void lnx_copy_elements(const lnx_tensor *to, size_t to_index, const lnx_tensor *from,
                       size_t from_index, size_t count);

/* Compares elements of two tensors of one type, exactly. Both are false if either is NaN. */
bool lnx_element_less(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index);
bool lnx_element_equal(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index);

/* A number that sorts as the element does among others of its type. NaN comes last. */
uint64_t lnx_order_key(const lnx_tensor *tensor, size_t index);
