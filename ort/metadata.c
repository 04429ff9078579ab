/* A copy of a model's metadata, which may outlive its session. */
#include <stdlib.h>

#include "session.h"

enum { PRODUCER, DOMAIN, DESCRIPTION, GRAPH_NAME, GRAPH_DESCRIPTION, TEXT_COUNT };

struct OrtModelMetadata {
    char *texts[TEXT_COUNT];
    int64_t version;
    OrtKeyValuePairs custom;
};

void ReleaseModelMetadata(OrtModelMetadata *metadata)
{
    if (!metadata)
        return;
    for (size_t i = 0; i < TEXT_COUNT; i++)
        free(metadata->texts[i]);
    ort_pairs_clear(&metadata->custom);
    free(metadata);
}

static OrtStatus *copy_metadata(OrtModelMetadata *metadata, const lnx_metadata *m)
{
    const char *texts[] = {m->producer, m->domain, m->description, m->graph_name,
                           m->graph_description};
    for (size_t i = 0; i < TEXT_COUNT; i++)
        ORT_TRY(ort_set_text(&metadata->texts[i], texts[i]));
    metadata->version = m->version;
    return ort_pairs_set_all(&metadata->custom,
                             &(OrtKeyValuePairs){(char **)m->keys, (char **)m->values, m->count});
}

OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out)
{
    OrtModelMetadata *metadata = calloc(1, sizeof *metadata);
    OrtStatus *status =
        metadata ? copy_metadata(metadata, lnx_model_metadata(session->model)) : ort_no_memory();
    if (status)
        ReleaseModelMetadata(metadata);
    *out = status ? NULL : metadata;
    return status;
}

#define GETTER(Name, index)                                                                      \
    OrtStatus *ModelMetadataGet##Name(const OrtModelMetadata *metadata, OrtAllocator *allocator, \
                                      char **out)                                                \
    {                                                                                            \
        return ort_give_text(allocator, metadata->texts[index], out);                            \
    }

GETTER(ProducerName, PRODUCER)
GETTER(Domain, DOMAIN)
GETTER(Description, DESCRIPTION)
GETTER(GraphName, GRAPH_NAME)
GETTER(GraphDescription, GRAPH_DESCRIPTION)

OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out)
{
    *out = metadata->version;
    return NULL;
}

OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, const char *key,
                                                char **out)
{
    const char *value = GetKeyValue(&metadata->custom, key);
    *out = NULL;
    return value ? ort_give_text(allocator, value, out) : NULL;
}

OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                 OrtAllocator *allocator, char ***out,
                                                 int64_t *count)
{
    const OrtKeyValuePairs *custom = &metadata->custom;
    *out = NULL;
    *count = 0;
    if (!custom->count)
        return NULL;
    char **keys = allocator->allocate(allocator, custom->count * sizeof *keys);
    if (!keys)
        return ort_no_memory();
    for (size_t i = 0; i < custom->count; i++) {
        OrtStatus *status = ort_give_text(allocator, custom->keys[i], &keys[i]);
        if (status) {
            while (i)
                allocator->free(allocator, keys[--i]);
            allocator->free(allocator, keys);
            return status;
        }
    }
    *out = keys;
    *count = (int64_t)custom->count;
    return NULL;
}
