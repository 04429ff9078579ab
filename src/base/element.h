/* Reads and writes single elements of any type, at any alignment.
 *
 * Rare arithmetic widens to double or int64 through these and narrows after each operator. For
 * float32's +, -, *, / and square root that gives the very same bits as working in float32. */
#pragma once

#include "base/tensor.h"

/* The element's bits, zero-extended. For types of up to 64 bits. */
uint64_t lnx_get_bits(const lnx_tensor *tensor, size_t index);
void lnx_set_bits(const lnx_tensor *tensor, size_t index, uint64_t bits);

double lnx_get_real(const lnx_tensor *tensor, size_t index);

/* A float is cut toward zero, and a uint64 keeps its bits. */
int64_t lnx_get_int(const lnx_tensor *tensor, size_t index);

/* Rounds to a float type, where float8 saturates. Cuts toward zero for an integer type. */
void lnx_set_real(const lnx_tensor *tensor, size_t index, double value);

/* Wraps around in a narrower integer type. */
void lnx_set_int(const lnx_tensor *tensor, size_t index, int64_t value);

/* The nearest value that a float type can hold. */
double lnx_round_to(lnx_dtype dtype, double value);

/* Copies count elements between tensors of one type. */
void lnx_copy_elements(const lnx_tensor *to, size_t to_index, const lnx_tensor *from,
                       size_t from_index, size_t count);

/* Compares elements of two tensors of one type, exactly. False if either is NaN. */
bool lnx_element_less(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index);
bool lnx_element_equal(const lnx_tensor *a, size_t a_index, const lnx_tensor *b, size_t b_index);

/* A number that sorts as the element does among others of its type. NaN comes last. */
uint64_t lnx_order_key(const lnx_tensor *tensor, size_t index);
