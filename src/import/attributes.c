#include "import/attributes.h"

#include <stdlib.h>

#include "os/locales.h"

/* In the order of lnx_attribute_type. */
static const char *const type_names[] = {"of another type",
                                         "a float",
                                         "an integer",
                                         "a string",
                                         "a tensor",
                                         "a graph",
                                         "a list of floats",
                                         "a list of integers",
                                         "a list of strings",
                                         "a list of tensors",
                                         "a list of graphs",
                                         "a sparse tensor",
                                         "a list of sparse tensors",
                                         "a type"};

typedef struct declaration {
    lnx_string name, default_text;
    lnx_attribute_type type;
    bool required;
} declaration;

static bool is_named(lnx_string text, const char *name)
{
    return strlen(name) == text.size && memcmp(text.data, name, text.size) == 0;
}

static lnx_string next_word(const char **words)
{
    lnx_string word = {*words, strcspn(*words, " ")};
    *words += word.size + strspn(*words + word.size, " ");
    return word;
}

int lnx_find_word(const char *words, lnx_string word)
{
    for (int position = 0; *words; position++) {
        lnx_string candidate = next_word(&words);
        if (candidate.size == word.size && memcmp(candidate.data, word.data, word.size) == 0)
            return position;
    }
    return -1;
}

static bool next_declaration(const char **text, declaration *out)
{
    if (!**text || **text == '*')
        return false;
    lnx_string word = next_word(text);
    const char *type = strchr(word.data, ':') + 1, *end = word.data + word.size;
    const char *default_text = type[1] == '=' ? type + 2 : end;
    *out = (declaration){.name = {word.data, (size_t)(type - 1 - word.data)},
                         .default_text = {default_text, (size_t)(end - default_text)},
                         .type = lnx_attribute_type_of(*type),
                         .required = type[1] == '!'};
    return true;
}

/* The result's type is 0 if the row does not declare the attribute. */
static declaration find_declaration(const lnx_rule *rule, const char *name)
{
    declaration found;
    for (const char *text = rule->attributes; next_declaration(&text, &found);)
        if (is_named(found.name, name))
            return found;
    return (declaration){.default_text = {"", 0}};
}

lnx_attribute_type lnx_declared_type(const lnx_rule *rule, const char *name)
{
    return find_declaration(rule, name).type;
}

bool lnx_declarations_valid(const char *text, const char *types)
{
    while (*text && strcmp(text, "*") != 0) {
        lnx_string word = next_word(&text);
        const char *colon = memchr(word.data, ':', word.size), *end = word.data + word.size;
        if (!colon || colon == word.data || colon + 1 == end || !strchr(types, colon[1]) ||
            memchr(word.data, '*', word.size))
            return false;
        bool has_default = colon[2] == '=' && strchr("fis", colon[1]);
        if (!has_default && colon + 2 + (colon[2] == '!') != end)
            return false;
    }
    return true;
}

bool lnx_next_default(const lnx_rule *rule, const char **position, lnx_string *name)
{
    declaration found;
    for (*position = *position ? *position : rule->attributes;
         next_declaration(position, &found);) {
        *name = found.name;
        if (found.default_text.data[-1] == '=')
            return true;
    }
    return false;
}

static const lnx_onnx_attribute *find_attribute(const lnx_onnx_node *node, lnx_string name)
{
    for (size_t i = 0; i < node->attribute_count; i++)
        if (is_named(name, node->attributes[i].name))
            return &node->attributes[i];
    return NULL;
}

const lnx_onnx_attribute *lnx_attr(const lnx_node_context *n, const char *name)
{
    return find_attribute(n->node, (lnx_string){name, strlen(name)});
}

bool lnx_is_ignored_attribute(const char *name)
{
    return strncmp(name, "__", 2) == 0 || strcmp(name, "consumed_inputs") == 0;
}

static void check_attribute(const lnx_node_context *n, const lnx_onnx_attribute *attribute)
{
    const char *name = attribute->name;
    lnx_attribute_type type = lnx_declared_type(n->rule, name);
    const char *reason = !type && n->rule->explain ? n->rule->explain(name) : NULL;
    bool admits_any = n->rule->is_vendor || strchr(n->rule->attributes, '*');
    if (!type && !lnx_is_ignored_attribute(name) && !admits_any)
        lnx_invalid(n->b, "it has the unknown attribute \"%.200s\"%s%s", name, reason ? ": " : "",
                    reason ? reason : "");
    else if (type && type != attribute->type)
        lnx_invalid(n->b, "attribute %s must be %s, but is %s", name, type_names[type],
                    type_names[attribute->type < LNX_COUNT_OF(type_names) ? attribute->type : 0]);
    else if (type && lnx_attr(n, name) != attribute)
        lnx_invalid(n->b, "attribute %s is given twice", name);
}

void lnx_check_attributes(const lnx_node_context *n)
{
    for (size_t i = 0; i < n->node->attribute_count && !n->b->status; i++)
        check_attribute(n, &n->node->attributes[i]);
    declaration declared;
    for (const char *text = n->rule->attributes; next_declaration(&text, &declared);)
        if (declared.required && !find_attribute(n->node, declared.name))
            lnx_invalid(n->b, "the required attribute %.*s is missing", (int)declared.name.size,
                        declared.name.data);
}

int64_t lnx_attr_int(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (given && given->type == LNX_ATTRIBUTE_INT)
        return given->ints[0];
    lnx_string default_text = find_declaration(n->rule, name).default_text;
    return default_text.size ? strtoll(default_text.data, NULL, 10) : 0;
}

float lnx_attr_float(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (given && given->type == LNX_ATTRIBUTE_FLOAT)
        return given->floats[0];
    lnx_string default_text = find_declaration(n->rule, name).default_text;
    lnx_host_locale host;
    if (lnx_enter_plain_locale(&host, NULL) != LNX_OK) {
        lnx_reject(n->b, LNX_OUT_OF_MEMORY, "out of memory");
        return 0;
    }
    const float value = default_text.size ? strtof(default_text.data, NULL) : 0;
    lnx_leave_plain_locale(&host);
    return value;
}

lnx_string lnx_attr_string(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    return given && given->type == LNX_ATTRIBUTE_STRING
               ? given->strings[0]
               : find_declaration(n->rule, name).default_text;
}

int32_t lnx_attr_int32(const lnx_node_context *n, const char *name)
{
    int64_t number = lnx_attr_int(n, name);
    if (number >= -INT32_MAX && number <= INT32_MAX)
        return (int32_t)number;
    lnx_invalid(n->b, "%s is %" PRId64 ", which is out of range", name, number);
    return 0;
}

int32_t lnx_attr_count(const lnx_node_context *n, const char *name)
{
    int32_t count = lnx_attr_int32(n, name);
    if (count < 1)
        lnx_invalid(n->b, "%s is %d, but must be positive", name, count);
    return count < 1 ? 1 : count;
}

lnx_dtype lnx_attr_dtype(const lnx_node_context *n, const char *name)
{
    int64_t number = lnx_attr_int(n, name);
    if (number == LNX_UNDEFINED || lnx_dtype_valid(number))
        return (lnx_dtype)number;
    lnx_invalid(n->b, "%s is %" PRId64 ", which is no known element type", name, number);
    return LNX_UNDEFINED;
}

int lnx_attr_choice(const lnx_node_context *n, const char *name, const char *choices)
{
    lnx_string given = lnx_attr_string(n, name);
    while (given.size && given.data[given.size - 1] == ' ')
        given.size--;
    int position = lnx_find_word(choices, given);
    if (position < 0)
        lnx_invalid(n->b, "%s is \"%.*s\", but must be one of: %s", name,
                    (int)lnx_min(given.size, 200), given.data, choices);
    return position < 0 ? 0 : position;
}

lnx_value *lnx_attr_value(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (!given)
        return NULL;
    if (given->tensor)
        return lnx_borrowed_constant(n->b, &given->tensor->tensor, given->tensor->mapped);
    lnx_tensor tensor = {LNX_INT64,
                         given->type >= LNX_ATTRIBUTE_FLOATS,
                         {(int64_t)given->count},
                         (void *)given->ints};
    if (given->floats) {
        tensor.dtype = LNX_FLOAT32;
        tensor.data = (void *)given->floats;
    } else if (given->strings) {
        tensor.dtype = LNX_STRING;
        tensor.data = (void *)given->strings;
    }
    return lnx_constant(n->b, &tensor);
}

lnx_value *lnx_attr_or_input(const lnx_node_context *n, const char *name, size_t input)
{
    return input < n->input_count && n->in[input] ? n->in[input] : lnx_attr_value(n, name);
}

void lnx_attr_sizes(const lnx_node_context *n, const char *name, int count, int min, int absent,
                    int32_t *out)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    if (given && given->count && given->count != (size_t)count)
        lnx_invalid(n->b, "%s has %zu entries, but needs %d", name, given->count, count);
    for (int i = 0; i < count; i++) {
        out[i] = absent;
        if (!given || given->count != (size_t)count)
            continue;
        if (given->ints[i] >= min && given->ints[i] <= INT32_MAX)
            out[i] = (int32_t)given->ints[i];
        else
            lnx_invalid(n->b, "%s has the entry %" PRId64 ", which is %s", name, given->ints[i],
                        given->ints[i] < min ? "too small" : "too large");
    }
}
