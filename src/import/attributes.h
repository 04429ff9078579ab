/* Reads the attributes that a rule's row declares. */
#pragma once

#include "import/rule.h"

/* The letter that declares each lnx_attribute_type. */
#define LNX_ATTRIBUTE_LETTERS "?fistgFIS????y"

/* The type that a letter declares, or 0 for any other character. */
static inline lnx_attribute_type lnx_attribute_type_of(char letter)
{
    const char *letters = LNX_ATTRIBUTE_LETTERS, *found = letter ? strchr(letters, letter) : NULL;
    return (lnx_attribute_type)(found ? found - letters : 0);
}

/* Refuses a node's unknown, mistyped, repeated and missing attributes. */
void lnx_check_attributes(const lnx_node_context *n);

/* The type that the row declares for an attribute, or 0 if it declares none. */
lnx_attribute_type lnx_declared_type(const lnx_rule *rule, const char *name);

/* Whether the text has the syntax of lnx_rule.attributes, with only the given letters as types. */
bool lnx_declarations_valid(const char *text, const char *types);

/* Steps through the names of the attributes that have a default. *position starts as NULL. */
bool lnx_next_default(const lnx_rule *rule, const char **position, lnx_string *name);

/* Whether the attribute means nothing: it is a relic of opset 1, or a tool's private one. */
bool lnx_is_ignored_attribute(const char *name);

/* The position of a word in a list that spaces separate, or -1. */
int lnx_find_word(const char *words, lnx_string word);
