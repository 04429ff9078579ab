/* Finds the rule for a domain, an operator and an opset. */
#pragma once

#include "import/rule.h"

typedef struct lnx_rule_table {
    const char *domain;
    const lnx_rule *rules;
    bool is_dialect;           /* Whether a vendor defines the operators, whatever their domain. */
    const char *other_domains; /* More domains for a vendor's rules, separated by spaces. */
} lnx_rule_table;

/* The built-in tables, which src/rules defines. The list ends with an empty entry. */
extern const lnx_rule_table lnx_builtin_tables[];

typedef struct lnx_registered {
    const char *domain;
    const lnx_rule *rule;
    const char *plugin;        /* The name of the plugin that gave it, or NULL. */
    bool is_standard;          /* Whether ONNX defines the operator and the rule is built in. */
    const char *op;            /* One of the rule's names. */
    const char *other_domains; /* As in lnx_rule_table. */
    const struct lnx_registered *next;
} lnx_registered;

/* A map from an operator's name to a list of its entries, plugins' first. */
typedef lnx_map lnx_registry;

/* Fills an empty registry, in its map's arena, with the built-in rules and a list of plugins' rules
 * that override them. The rules are not copied. */
lnx_status lnx_registry_init(lnx_registry *registry, const lnx_registered *plugins,
                             lnx_error *error);

/* Fills the list with the entries of the built-in rules and then those of the plugins, and counts
 * them. list may be NULL. */
size_t lnx_list_entries(const lnx_registered *plugins, lnx_registered *list);

/* The entry that covers the domain and the opset, or NULL. A vendor's comes last. */
const lnx_registered *lnx_registry_find(const lnx_registry *registry, const char *domain,
                                        const char *op, int opset);

/* The standard rule for that opset, or else for the first one after it. NULL if there is none. */
const lnx_rule *lnx_registry_standard(const lnx_registry *registry, const char *domain,
                                      const char *op, int opset);

/* The rule in one table, or NULL. The table may be NULL. */
const lnx_rule *lnx_table_find(const lnx_rule *rules, const char *op, int opset);
