#include "pairs.h"

#include <stdlib.h>
#include <string.h>

/* The key's index, or the count if it is absent. */
static size_t find(const OrtKeyValuePairs *pairs, const char *key)
{
    size_t i = 0;
    while (i < pairs->count && strcmp(pairs->keys[i], key) != 0)
        i++;
    return i;
}

static OrtStatus *append(char ***list, size_t count, const char *text)
{
    char **longer = realloc(*list, (count + 1) * sizeof *longer);
    if (!longer)
        return ort_no_memory();
    *list = longer;
    longer[count] = NULL;
    return ort_set_text(&longer[count], text);
}

OrtStatus *ort_pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value)
{
    const size_t i = find(pairs, key);
    if (i < pairs->count)
        return ort_set_text(&pairs->values[i], value);
    ORT_TRY(append(&pairs->keys, i, key));
    OrtStatus *status = append(&pairs->values, i, value);
    if (status)
        free(pairs->keys[i]);
    else
        pairs->count++;
    return status;
}

OrtStatus *ort_pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *other)
{
    for (size_t i = 0; i < other->count; i++)
        ORT_TRY(ort_pairs_set(pairs, other->keys[i], other->values[i]));
    return NULL;
}

void ort_pairs_clear(OrtKeyValuePairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
    }
    free(pairs->keys);
    free(pairs->values);
}

OrtStatus *ort_pairs_clone(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **out)
{
    CreateKeyValuePairs(out);
    OrtStatus *status = *out ? ort_pairs_set_all(*out, pairs) : ort_no_memory();
    if (status) {
        ReleaseKeyValuePairs(*out);
        *out = NULL;
    }
    return status;
}

void CreateKeyValuePairs(OrtKeyValuePairs **out)
{
    *out = calloc(1, sizeof **out);
}

void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value)
{
    if (key && *key && value)
        ReleaseStatus(ort_pairs_set(pairs, key, value));
}

const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key)
{
    const size_t i = find(pairs, key);
    return i < pairs->count ? pairs->values[i] : NULL;
}

void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                      const char *const **values, size_t *count)
{
    *keys = (const char *const *)pairs->keys;
    *values = (const char *const *)pairs->values;
    *count = pairs->count;
}

void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key)
{
    const size_t i = key ? find(pairs, key) : pairs->count;
    if (i == pairs->count)
        return;
    free(pairs->keys[i]);
    free(pairs->values[i]);
    const size_t bytes = (--pairs->count - i) * sizeof(char *);
    memmove(pairs->keys + i, pairs->keys + i + 1, bytes);
    memmove(pairs->values + i, pairs->values + i + 1, bytes);
}

void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs)
{
    if (pairs)
        ort_pairs_clear(pairs);
    free(pairs);
}
