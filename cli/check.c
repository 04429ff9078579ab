/* lonnx check: says whether a model can be run, without running it. */
#include "command.h"
#include "print.h"

static const cli_help help = {
    "Usage: lonnx check MODEL [--json] [--plugin FILE]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Lists every operator of the model that lonnx cannot run, a line each, with tabs between its\n"
    "name, domain, opset, number of nodes and any reason. If there is none, checks each node's\n"
    "attributes, types and shapes. The model is neither compiled nor run.\n"
    "\n"
    "  --json         print each line as a JSON object\n",
    .width = 15, .example = "lonnx check net.onnx --plugin ./swish.so"};

static void print_unsupported(void *user, const char *domain, const char *name, int opset,
                              size_t node_count, const char *reason)
{
    ++*(size_t *)user;
    domain = *domain ? domain : "ai.onnx";
    cli_print_text(stdout, name);
    putchar('\t');
    cli_print_text(stdout, domain);
    printf("\topset %d\t%zu node%s%s%s\n", opset, node_count, node_count == 1 ? "" : "s",
           reason ? "\t" : "", reason ? reason : "");
}

static void print_json(void *user, const char *domain, const char *name, int opset,
                       size_t node_count, const char *reason)
{
    ++*(size_t *)user;
    fputs("{\"name\": ", stdout);
    cli_print_json(stdout, name);
    fputs(", \"domain\": ", stdout);
    cli_print_json(stdout, domain);
    printf(", \"opset\": %d, \"nodes\": %zu, \"reason\": ", opset, node_count);
    cli_print_json(stdout, reason);
    puts("}");
}

static bool check(const cli_arguments *a)
{
    lnx_error error;
    size_t count = 0;
    lnx_status status =
        lnx_check(a->model, a->settings, a->json ? print_json : print_unsupported, &count, &error);
    fflush(stdout);
    if (count)
        return cli_refuse("%s: %zu unsupported operator%s", a->model, count, count == 1 ? "" : "s");
    if (status == LNX_OK && !a->json) {
        cli_print_text(stdout, a->model);
        puts(": every operator is supported");
    }
    return cli_check(status, &error);
}

static const struct option options[] = {{"json", no_argument, NULL, 'j'}, CLI_SHARED_OPTIONS, {0}};

const cli_command cli_check_command = {
    "check", "list a model's unsupported operators", &help, "h", options, CLI_MODEL, check};
