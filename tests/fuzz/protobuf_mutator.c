/* Changes one field of a protobuf message, at any depth, and keeps the lengths around it right.
 * Changes to bytes alone would seldom get past the reader. It knows no schema: whatever parses as a
 * message is taken for one. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "fuzz.h"
#include "onnx/wire.h"

enum { DEEPEST = 16, MAX_BYTES = 1 << 16 };

/* A field, and those that it lies within, the outermost first. */
typedef struct place {
    lnx_wire fields[DEEPEST];
    size_t depth;
} place;

typedef struct search {
    const place *like; /* If set, only fields of the same kind count. */
    bool by_text;      /* Then any short text is of the same kind as another. */
    place at, found;
    size_t seen;
} search;

static unsigned state;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&state) % limit;
}

static const lnx_wire *innermost(const place *p)
{
    return &p->fields[p->depth - 1];
}

static bool is_message(lnx_bytes bytes)
{
    lnx_wire wire = {.rest = bytes};
    while (lnx_wire_next(&wire))
        if (wire.field > 30)
            return false;
    return bytes.size && !wire.fault;
}

static bool is_alike(const search *s)
{
    const place *a = &s->at, *b = s->like;
    if (s->by_text)
        return innermost(a)->bytes.size && !is_message(innermost(a)->bytes);
    for (size_t up = 1; up <= 3 && (up <= a->depth || up <= b->depth); up++)
        if (up > a->depth || up > b->depth ||
            a->fields[a->depth - up].field != b->fields[b->depth - up].field)
            return false;
    return true;
}

/* Gives each field that counts the same chance. */
static void sample(search *s, lnx_bytes message)
{
    lnx_wire *wire = &s->at.fields[s->at.depth++];
    for (*wire = (lnx_wire){.rest = message}; lnx_wire_next(wire);) {
        if ((!s->like || is_alike(s)) && below(++s->seen) == 0)
            s->found = s->at;
        if (s->at.depth < DEEPEST && is_message(wire->bytes))
            sample(s, wire->bytes);
    }
    s->at.depth--;
}

static bool choose(lnx_bytes message, const place *like, bool by_text, place *out)
{
    search s = {.like = like, .by_text = by_text};
    sample(&s, message);
    *out = s.found;
    return s.seen;
}

static int64_t other_integer(int64_t old)
{
    static const int64_t edges[] = {-1,
                                    -2,
                                    0,
                                    1,
                                    255,
                                    256,
                                    65536,
                                    INT32_MAX,
                                    INT32_MIN,
                                    (int64_t)1 << 31,
                                    (int64_t)1 << 32,
                                    (int64_t)1 << 47,
                                    -((int64_t)1 << 62),
                                    INT64_MAX,
                                    INT64_MIN};
    size_t way = below(3);
    if (way == 0)
        return edges[below(LNX_COUNT_OF(edges))];
    return way == 1 ? (int64_t)below(below(2) ? 6 : 28)
                    : (int64_t)((uint64_t)old + 2 * below(2) - 1);
}

static float other_real(void)
{
    static const float edges[] = {0,      -1,   0.5F,  1,         2,        1e-40F,
                                  1e-10F, 3e9F, 3e38F, -INFINITY, INFINITY, NAN};
    return edges[below(LNX_COUNT_OF(edges))];
}

/* As raw elements of a tensor, or else as any bytes. */
static void put_changed_bytes(lnx_wire_sink *sink, const lnx_wire *field)
{
    static uint8_t bytes[MAX_BYTES];
    size_t size = lnx_min(field->bytes.size, sizeof bytes), width = below(2) ? 8 : 4;
    memcpy(bytes, field->bytes.data, size);
    if (size && size % width == 0 && below(3)) {
        uint8_t *element = bytes + below(size / width) * width;
        int64_t integer = 0;
        memcpy(&integer, element, width);
        integer = other_integer(integer);
        memcpy(element, width == 4 && below(2) ? (void *)&(float){other_real()} : &integer, width);
    } else {
        size = LLVMFuzzerMutate(bytes, size, lnx_min(size + 16, sizeof bytes));
    }
    lnx_wire_put_bytes(sink, field->field, bytes, size);
}

/* Writes what takes the field's place. The donor may be the field's own message. */
static void put_change(lnx_wire_sink *sink, const place *target, lnx_bytes donor, bool must_borrow)
{
    const lnx_wire *field = innermost(target);
    size_t way = must_borrow ? 1 + below(2) : below(12);
    place source;
    if (way == 0)
        return;
    if (way <= 2 && choose(donor, target, false, &source)) {
        lnx_wire_put_raw(sink, field->whole.data, way == 1 ? field->whole.size : 0);
        lnx_wire_put_raw(sink, innermost(&source)->whole.data, innermost(&source)->whole.size);
    } else if (way == 3) {
        lnx_wire_put_raw(sink, field->whole.data, field->whole.size);
        lnx_wire_put_raw(sink, field->whole.data, field->whole.size);
    } else if (field->type == LNX_WIRE_VARINT) {
        lnx_wire_put_int(sink, field->field, other_integer((int64_t)field->number));
    } else if (field->type != LNX_WIRE_BYTES) {
        lnx_wire_put_float(sink, field->field, other_real());
    } else if (way <= 6 && !is_message(field->bytes) && choose(donor, target, true, &source)) {
        lnx_wire_put_bytes(sink, field->field, innermost(&source)->bytes.data,
                           innermost(&source)->bytes.size);
    } else {
        put_changed_bytes(sink, field);
    }
}

typedef struct text {
    char *data;
    size_t size;
} text;

static lnx_wire_sink open_text(text *t)
{
    FILE *stream = open_memstream(&t->data, &t->size);
    CHECK(stream, "out of memory");
    return (lnx_wire_sink){.stream = stream};
}

/* Writes the message with the change that lies at that level or deeper. */
static void put_message(lnx_wire_sink *sink, lnx_bytes message, const place *target, size_t level,
                        lnx_bytes donor, bool must_borrow)
{
    const lnx_wire *field = &target->fields[level];
    lnx_wire_put_raw(sink, message.data, (size_t)(field->whole.data - message.data));
    if (level + 1 == target->depth) {
        put_change(sink, target, donor, must_borrow);
    } else {
        text inner;
        lnx_wire_sink inner_sink = open_text(&inner);
        put_message(&inner_sink, field->bytes, target, level + 1, donor, must_borrow);
        fclose(inner_sink.stream);
        lnx_wire_put_bytes(sink, field->field, inner.data, inner.size);
        free(inner.data);
    }
    lnx_wire_put_raw(sink, field->rest.data, field->rest.size);
}

/* Gives the new size, or 0. */
static size_t change(lnx_bytes message, lnx_bytes donor, uint8_t *out, size_t most)
{
    place target;
    if (!choose(message, NULL, false, &target))
        return 0;
    text changed;
    lnx_wire_sink sink = open_text(&changed);
    put_message(&sink, message, &target, 0, donor, donor.data != message.data);
    fclose(sink.stream);
    size_t size = changed.size <= most ? changed.size : 0;
    memcpy(out, changed.data, size);
    free(changed.data);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    state = seed;
    lnx_bytes message = {data, size};
    size_t changed = below(16) ? change(message, message, data, most) : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed)
{
    state = seed;
    return change((lnx_bytes){data, size}, (lnx_bytes){other, other_size}, out, most);
}
