/* Crochemore and Perrin's two-way search. */
#include "base/search.h"

typedef struct suffix {
    size_t start, period;
} suffix;

/* The suffix that sorts last, with the bytes in their order or in its reverse. */
static suffix last_suffix(lnx_string part, bool reverses)
{
    suffix last = {0, 1};
    for (size_t rival = 1, matched = 0; rival + matched < part.size;) {
        const char ours = part.data[last.start + matched], theirs = part.data[rival + matched];
        if (ours == theirs && ++matched < last.period)
            continue;
        if (ours == theirs) {
            rival += last.period;
        } else if ((theirs < ours) != reverses) {
            rival += matched + 1;
            last.period = rival - last.start;
        } else {
            last = (suffix){rival++, 1};
        }
        matched = 0;
    }
    return last;
}

/* The part is cut where the later of those two suffixes starts, and its right half is compared
 * first. A mismatch there rules out every place up to it. A mismatch in the left half allows a
 * shift by the part's period, after which the overlap is known to match. */
const char *lnx_memmem(lnx_string text, lnx_string part)
{
    if (part.size > text.size)
        return NULL;
    if (part.size == 1)
        return memchr(text.data, *part.data, text.size);
    const suffix forward = last_suffix(part, false), reverse = last_suffix(part, true);
    const suffix right = forward.start > reverse.start ? forward : reverse;
    const size_t cut = right.start;
    const bool repeats = memcmp(part.data, part.data + right.period, cut) == 0;
    const size_t shift = repeats ? right.period : lnx_max(cut, part.size - cut) + 1;
    for (size_t at = 0, known = 0; at + part.size <= text.size;) {
        size_t end = lnx_max(cut, known);
        while (end < part.size && part.data[end] == text.data[at + end])
            end++;
        if (end < part.size) {
            at += end - cut + 1;
            known = 0;
        } else if (known >= cut ||
                   memcmp(part.data + known, text.data + at + known, cut - known) == 0) {
            return text.data + at;
        } else {
            at += shift;
            known = repeats ? part.size - shift : 0;
        }
    }
    return NULL;
}
