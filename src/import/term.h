/* An lnx_term is an ONNX value, a named edge of the model's graph, as opposed to the IR's
 * lnx_value. The name is plugin.h's. Several ONNX values may stand for one IR value. */
#pragma once

#include "import/rule.h"

/* What a dialect knows about a value beyond its type, as the first member of its own struct. */
typedef struct lnx_note {
    const lnx_rule *claims; /* Rules that take over the standard nodes which read the value. */
} lnx_note;

struct lnx_term {
    lnx_value *value;
    const lnx_note *note;
    const char *name;   /* Its name in an export. NULL until the expansion ends. */
    lnx_term *original; /* Set in a copy that only adds a note. */
    bool is_recorded;   /* Whether a node of the export produces it. */
};
