/* lonnx ops: lists the operators. */
#include "command.h"
#include "print.h"

#include <limits.h>
#include <string.h>

static const cli_help help = {
    "Usage: lonnx ops [--format text|markdown|json] [--json] [--plugin FILE]...\n"
    "\n"
    "Lists the operators, with their domains and opsets.\n"
    "\n"
    "  --format FORMAT  json has a line for each range of opsets, with its arity and attributes\n"
    "                   (default: text)\n"
    "  --json           the same as --format json\n",
    .width = 17, .example = "lonnx ops | grep Ascend"};

static void print_json_text(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    cli_print_json(stdout, text);
}

static void print_json_range(const char *key, int min, int max)
{
    printf(max == INT_MAX ? ", \"%s\": [%d, null]" : ", \"%s\": [%d, %d]", key, min, max);
}

static void print_json(void *user, const lnx_operator_info *info)
{
    (void)user;
    fputs("{\"name\": ", stdout);
    cli_print_json(stdout, info->name);
    print_json_text("domain", info->domain);
    print_json_range("opsets", info->first_opset, info->last_opset);
    print_json_range("inputs", info->min_inputs, info->max_inputs);
    print_json_range("outputs", info->min_outputs, info->max_outputs);
    print_json_text("attributes", info->attributes);
    print_json_text("plugin", info->plugin);
    print_json_text("refusal", info->refusal);
    printf(", \"standard\": %s, \"exportable\": %s}\n", info->is_standard ? "true" : "false",
           info->is_exportable ? "true" : "false");
}

/* The table merges adjacent ranges of opsets, so it holds a row back until the next one differs. */
typedef struct table {
    bool is_markdown;
    lnx_operator_info row;
} table;

static void print_cell(const table *t, const char *text, int width)
{
    cli_print_text(stdout, text);
    int room = width - (int)strlen(text);
    printf(t->is_markdown ? "%*s| " : "%*s", t->is_markdown || room < 1 ? 1 : room, "");
}

static void print_row(const table *t)
{
    const lnx_operator_info *row = &t->row;
    if (!row->name)
        return;
    char opsets[32];
    int length = snprintf(opsets, sizeof opsets, "%d%s", row->first_opset,
                          row->last_opset == INT_MAX ? "+" : "");
    if (row->last_opset != INT_MAX && row->last_opset != row->first_opset)
        snprintf(opsets + length, sizeof opsets - (size_t)length, "-%d", row->last_opset);
    fputs(t->is_markdown ? "| " : "", stdout);
    print_cell(t, *row->domain ? row->domain : "ai.onnx", 21);
    print_cell(t, row->name, 32);
    print_cell(t, opsets, 7);
    if (row->refusal)
        printf("refused: %s", row->refusal);
    else if (row->is_standard)
        fputs("standard", stdout);
    else
        fputs(row->is_exportable ? "expands to standard" : "runs, but cannot be exported", stdout);
    if (row->plugin) {
        fputs(", from ", stdout);
        cli_print_text(stdout, row->plugin);
    }
    puts(t->is_markdown ? " |" : "");
}

static void add_row(void *user, const lnx_operator_info *info)
{
    table *t = user;
    lnx_operator_info *row = &t->row;
    if (row->name && strcmp(row->name, info->name) == 0 && strcmp(row->domain, info->domain) == 0 &&
        row->last_opset == info->first_opset - 1 && row->plugin == info->plugin &&
        row->refusal == info->refusal && row->is_exportable == info->is_exportable) {
        row->last_opset = info->last_opset;
        return;
    }
    print_row(t);
    *row = *info;
}

static bool list(const cli_arguments *a)
{
    table t = {.is_markdown = !a->json && a->format && strcmp(a->format, "markdown") == 0};
    if (t.is_markdown)
        puts("| Domain | Operator | Opsets | Support |\n|---|---|---|---|");
    lnx_error error;
    lnx_status status = lnx_list_operators(a->settings, a->json ? print_json : add_row, &t, &error);
    print_row(&t);
    return cli_check(status, &error);
}

static const struct option options[] = {
    {"format", required_argument, NULL, 'F'},
    {"json", no_argument, NULL, 'j'},
    {"plugin", required_argument, NULL, 'P'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

const cli_command cli_ops_command = {
    "ops", "list the operators and their opsets", &help, "h", options, CLI_NO_MODEL, list};
