/* Reads the attributes that a rule's row declares. */
#pragma once

#include "import/rule.h"

/* Refuses a node's unknown, mistyped, repeated and missing attributes. */
void lnx_check_attributes(const lnx_site *n);

/* Attributes that mean nothing: a relic of opset 1, and what tools leave for themselves. */
bool lnx_is_ignored_attribute(const char *name);

/* The position of a word in a list that spaces separate, or -1. */
int lnx_find_word(const char *words, lnx_string word);
