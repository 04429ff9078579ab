/* Reads the inputs and attributes of vendors' vision operators, which compute in float32. */
#pragma once

#include "rules/expansion.h"

/* Returns that input in float32, or NULL if it is left out. Refuses one that is no float. */
lnx_term *lnx_float32_input(lnx_node_context *n, size_t input);

/* Exporters write these attributes in whichever type their caller used, so rows leave them out. */

/* Returns an integer or a float, or absent if the node lacks it. */
float lnx_attr_number(const lnx_node_context *n, const char *name, float absent);

/* Returns an integer or a list of them, or NULL if the node lacks it. */
const lnx_onnx_attribute *lnx_attr_integers(const lnx_node_context *n, const char *name);

/* Sets a height and a width from one integer or two. Returns false if the node lacks them. */
bool lnx_attr_pair(const lnx_node_context *n, const char *name, int64_t pair[2]);
