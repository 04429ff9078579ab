#include "base/utf8.h"

enum { STRAY_BYTES = 0xDC00 };

uint32_t lnx_take_character(lnx_string *text)
{
    static const uint32_t min_for_size[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text->data;
    uint32_t character = bytes[0];
    size_t size = 1;
    if (character >= 0x80) {
        size = character >= 0xF0 ? 4 : character >= 0xE0 ? 3 : 2;
        bool is_valid = character >= 0xC0 && character < 0xF8 && size <= text->size;
        character &= 0x7FU >> size;
        for (size_t i = 1; is_valid && i < size; i++) {
            is_valid = (bytes[i] & 0xC0) == 0x80;
            character = character << 6 | (bytes[i] & 0x3F);
        }
        if (!is_valid || character < min_for_size[size] || character > LNX_LAST_CHARACTER ||
            (character >= 0xD800 && character < 0xE000)) {
            character = STRAY_BYTES + bytes[0];
            size = 1;
        }
    }
    text->data += size;
    text->size -= size;
    return character;
}

char *lnx_put_character(char *at, uint32_t character)
{
    if (character < 0x80 || (character & ~0xFFU) == STRAY_BYTES) {
        *at = (char)character;
        return at + 1;
    }
    int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *at++ = (char)(0xFF80U >> more | character >> 6 * more);
    while (more--)
        *at++ = (char)(0x80 | (character >> 6 * more & 0x3F));
    return at;
}
