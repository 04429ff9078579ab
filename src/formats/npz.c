/* The offsets of fields are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "formats/npz.h"

#include "base/error.h"

/* The sizes of the records, without their names, extra fields and comments. */
enum { LOCAL_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56 };
enum { MAX_COMMENT = 0xFFFF, ZIP64_EXTRA = 1, ENCRYPTED = 1 };

static const char suffix[] = ".npy";

typedef struct member {
    lnx_string name; /* The array's name. Its data is NULL for a member that is no .npy file. */
    uint64_t flags, method, crc, size, offset;
} member;

static uint64_t number_at(const uint8_t *data, size_t width)
{
    uint64_t number = 0;
    memcpy(&number, data, width);
    return number;
}

static bool has_signature(const uint8_t *data, const char *signature)
{
    return memcmp(data, signature, 4) == 0;
}

static lnx_status damaged(lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_INPUT, "the .npz archive is damaged or truncated");
}

static lnx_status load(const lnx_file *file, uint64_t offset, uint64_t size, lnx_bytes *out,
                       lnx_error *error)
{
    if (offset > file->bytes.size || size > file->bytes.size - offset)
        return damaged(error);
    *out = (lnx_bytes){file->bytes.data + offset, (size_t)size};
    return lnx_file_load(file, *out, NULL, NULL, error);
}

/* Each of an entry's fields that is all ones has its value in the zip64 extra field, in order. */
static void widen_fields(lnx_bytes extra, uint64_t fields[3])
{
    for (size_t at = 0, size; at + 4 <= extra.size; at += 4 + size) {
        size = lnx_min(number_at(extra.data + at + 2, 2), extra.size - at - 4);
        if (number_at(extra.data + at, 2) != ZIP64_EXTRA)
            continue;
        for (size_t i = 0, used = 0; i < 3 && used + 8 <= size; i++)
            if (fields[i] == UINT32_MAX) {
                fields[i] = number_at(extra.data + at + 4 + used, 8);
                used += 8;
            }
    }
}

/* Takes an entry off the directory. It is false at the end, and for a damaged entry. */
static bool take_member(lnx_bytes *rest, member *out)
{
    const uint8_t *entry = rest->data;
    if (rest->size < ENTRY_SIZE || !has_signature(entry, "PK\1\2"))
        return false;
    const size_t length = number_at(entry + 28, 2), extra = number_at(entry + 30, 2);
    const size_t size = ENTRY_SIZE + length + extra + number_at(entry + 32, 2);
    if (size > rest->size)
        return false;
    *rest = (lnx_bytes){entry + size, rest->size - size};
    uint64_t fields[] = {number_at(entry + 24, 4), number_at(entry + 20, 4),
                         number_at(entry + 42, 4)};
    widen_fields((lnx_bytes){entry + ENTRY_SIZE + length, extra}, fields);
    *out = (member){.flags = number_at(entry + 8, 2),
                    .method = number_at(entry + 10, 2),
                    .crc = number_at(entry + 16, 4),
                    .size = fields[0],
                    .offset = fields[2]};
    const char *name = (const char *)entry + ENTRY_SIZE;
    const size_t stem = length - strlen(suffix);
    if (length >= strlen(suffix) && memcmp(name + stem, suffix, strlen(suffix)) == 0)
        out->name = (lnx_string){name, stem};
    return true;
}

bool lnx_npz_detect(const lnx_file *file)
{
    lnx_bytes head;
    return load(file, 0, 4, &head, NULL) == LNX_OK &&
           (has_signature(head.data, "PK\3\4") || has_signature(head.data, "PK\5\6"));
}

lnx_status lnx_npz_open(lnx_npz *npz, const lnx_file *file, lnx_error *error)
{
    *npz = (lnx_npz){.file = file};
    lnx_bytes tail;
    const size_t searched = lnx_min(file->bytes.size, LOCATOR_SIZE + END_SIZE + MAX_COMMENT);
    LNX_TRY(load(file, file->bytes.size - searched, searched, &tail, error));
    while (tail.size >= END_SIZE && !has_signature(tail.data + tail.size - END_SIZE, "PK\5\6"))
        tail.size--;
    if (tail.size < END_SIZE)
        return damaged(error);
    const uint8_t *end = tail.data + tail.size - END_SIZE;
    uint64_t size = number_at(end + 12, 4), offset = number_at(end + 16, 4);
    if (tail.size >= LOCATOR_SIZE + END_SIZE && has_signature(end - LOCATOR_SIZE, "PK\6\7")) {
        lnx_bytes end64;
        LNX_TRY(load(file, number_at(end - LOCATOR_SIZE + 8, 8), END64_SIZE, &end64, error));
        size = number_at(end64.data + 40, 8);
        offset = number_at(end64.data + 48, 8);
    }
    LNX_TRY(load(file, offset, size, &npz->directory, error));
    lnx_bytes rest = npz->directory;
    for (member m; rest.size;)
        if (!take_member(&rest, &m))
            return damaged(error);
    return LNX_OK;
}

/* Counts the arrays of that name, or all for NULL, and gives the last, as NumPy would. */
static size_t find(const lnx_npz *npz, const char *name, member *out)
{
    size_t count = 0;
    member m;
    for (lnx_bytes rest = npz->directory; take_member(&rest, &m);)
        if (m.name.data &&
            (!name || (strlen(name) == m.name.size && !memcmp(name, m.name.data, m.name.size)))) {
            *out = m;
            count++;
        }
    return count;
}

bool lnx_npz_has(const lnx_npz *npz, const char *name)
{
    return find(npz, name, &(member){0}) != 0;
}

static lnx_status refuse_name(const lnx_npz *npz, const char *name, lnx_error *error)
{
    member m;
    if (!find(npz, NULL, &m))
        return lnx_fail(error, LNX_INVALID_INPUT,
                        "the zip archive holds no array: save the inputs with numpy.savez");
    if (name)
        lnx_error_set(error, "it has no array for the input \"%.200s\", as in savez(file, NAME=x)",
                      name);
    else
        lnx_error_set(error, "it holds more than one array");
    const char *separator = ". Its arrays are";
    for (lnx_bytes rest = npz->directory; take_member(&rest, &m);)
        if (m.name.data) {
            lnx_error_append(error, "%s \"%.*s\"", separator, (int)m.name.size, m.name.data);
            separator = ",";
        }
    return LNX_INVALID_INPUT;
}

static uint32_t crc32_of(lnx_bytes bytes)
{
    uint32_t table[256], crc = UINT32_MAX;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320U;
    }
    for (size_t i = 0; i < bytes.size; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes.data[i]) & 0xFF];
    return ~crc;
}

static lnx_status read_member(const lnx_npz *npz, const member *m, lnx_tensor *out,
                              lnx_buffer *storage, lnx_error *error)
{
    if (m->method || m->flags & ENCRYPTED)
        return lnx_fail(error, LNX_UNSUPPORTED,
                        "it is compressed or encrypted: save it with numpy.savez, not with "
                        "savez_compressed, as in numpy.savez(file, **dict(numpy.load(file)))");
    lnx_bytes header, data;
    LNX_TRY(load(npz->file, m->offset, LOCAL_SIZE, &header, error));
    const uint64_t skipped = number_at(header.data + 26, 2) + number_at(header.data + 28, 2);
    LNX_TRY(load(npz->file, m->offset + LOCAL_SIZE + skipped, m->size, &data, error));
    if (crc32_of(data) != m->crc || !lnx_npy_detect(data))
        return damaged(error);
    return lnx_npy_read(data, out, storage, error);
}

lnx_status lnx_npz_read(const lnx_npz *npz, const char *name, lnx_tensor *out, lnx_buffer *storage,
                        lnx_error *error)
{
    member m;
    const size_t count = find(npz, name, &m);
    if (!count || (!name && count > 1))
        return refuse_name(npz, name, error);
    const lnx_status status = read_member(npz, &m, out, storage, error);
    return status == LNX_OK
               ? LNX_OK
               : lnx_fail_within(error, status, "array \"%.*s\"", (int)m.name.size, m.name.data);
}
