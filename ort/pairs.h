/* Strings by key, in the order in which the keys were first set. Zeroed pairs are empty. */
#pragma once

#include "status.h"

struct OrtKeyValuePairs {
    char **keys, **values;
    size_t count;
};

OrtStatus *ort_pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *ort_pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *other);
void ort_pairs_clear(OrtKeyValuePairs *pairs);

/* Makes a copy for the caller to release. */
OrtStatus *ort_pairs_clone(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **out);
