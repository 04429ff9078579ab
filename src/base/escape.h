/* Users' text, made harmless for where it goes. lonnx/tools.h describes each syntax. */
#pragma once

#include "base/common.h"
#include "lonnx/tools.h"

/* The escaped form of one character, as a C string. */
typedef struct lnx_escaped {
    char text[sizeof "\\\\xc2\\\\x9b"];
} lnx_escaped;

/* Takes the first character off a text that is not empty. */
lnx_escaped lnx_take_escaped(lnx_string *text, lnx_syntax syntax);
