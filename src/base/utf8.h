/* UTF-8. A byte that starts no valid character stands for itself, as U+DC80 to U+DCFF. */
#pragma once

#include "base/common.h"

enum { LNX_LAST_CHARACTER = 0x10FFFF, LNX_LONGEST_CHARACTER = 4 };

/* Takes the first character off a text that is not empty. */
uint32_t lnx_take_character(lnx_string *text);

/* Encodes the character, and returns the place after it. */
char *lnx_put_character(char *at, uint32_t character);
