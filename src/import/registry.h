/* Finds the rule for a domain, an operator and an opset. */
#pragma once

#include "import/rule.h"

typedef struct lnx_rule_table {
    const char *domain;
    const lnx_rule *rules;
} lnx_rule_table;

/* Defined in src/rules. It ends with an empty entry. */
extern const lnx_rule_table lnx_builtin_tables[];

typedef struct lnx_registered {
    const char *domain;
    const lnx_rule *rule;
    const struct lnx_registered *next; /* With the same operator name, and added earlier. */
} lnx_registered;

/* A zeroed registry can be freed. It must not move once it is filled. */
typedef struct lnx_registry {
    lnx_arena arena;
    lnx_map by_name;
} lnx_registry;

/* Fills a zeroed registry with the built-in rules. */
lnx_status lnx_registry_init(lnx_registry *registry, lnx_error *error);
void lnx_registry_free(lnx_registry *registry);

/* The rule is not copied. It overrides earlier ones where their opsets overlap. */
lnx_status lnx_registry_add(lnx_registry *registry, const char *domain, const lnx_rule *rule,
                            lnx_error *error);

/* NULL if there is none. */
const lnx_rule *lnx_registry_find(const lnx_registry *registry, const char *domain, const char *op,
                                  int opset);

/* The first opset that has a rule for the operator, or 0. */
int lnx_registry_first_opset(const lnx_registry *registry, const char *domain, const char *op);

/* The rule in one table, or NULL. The table may be NULL. */
const lnx_rule *lnx_table_find(const lnx_rule *rules, const char *op, int opset);
