/* Each core operator's description is complete and consistent, and the builder and the verifier go
 * by it. The compiler already demands the five policies. */
#include <string.h>

#include "check.h"
#include "ops/emit.h"
#include "os/text_stream.h"

static void check_description(const lnx_op *op)
{
    const size_t operands = (size_t)op->required + op->optional;
    CHECK(lnx_core_ops[op->number] == op, "%s has another's number", op->name);
    CHECK(op->results, "%s has no count of results", op->name);
    CHECK(!op->evaluate == !!(op->traits & LNX_HAS_REGIONS), "%s cannot run", op->name);
    CHECK(!(op->shape_operands >> operands), "%s reads an operand that it lacks", op->name);
    CHECK(!((uint64_t)op->selecting_kinds >> op->kind_count), "%s lacks a kind", op->name);
    CHECK((op->layout == LNX_LAYOUT_AXES) == (op->axes_operand && op->axes_operand < operands),
          "%s needs an axes operand if, and only if, its layout says so", op->name);
    CHECK(!(op->traits & LNX_MOVES) || op->half == LNX_HALF_MOVES, "%s moves", op->name);

    lnx_attrs declared = {0};
    for (const lnx_attr_spec *spec = op->attrs; spec && spec->size; spec++) {
        char *field = (char *)&declared + spec->offset;
        CHECK(!memchr(field, 1, spec->size), "two attributes of %s overlap", op->name);
        memset(field, 1, spec->size);
    }
    CHECK(op->layout != LNX_LAYOUT_AXIS || declared.axis, "%s has no axis", op->name);
}

/* Gives the status of verifying a graph of one topk, whose text must be as expected if it holds. */
static lnx_status verify_topk(const lnx_attrs *attrs, const char *expected)
{
    lnx_module module = {0};
    lnx_error error;
    lnx_builder b;
    lnx_builder_init(&b, &module, &error);
    lnx_value *x = lnx_new_value(&b, &(lnx_tensor){LNX_FLOAT32, 2, {2, 3}}), *results[2];
    module.graph = (lnx_graph){.inputs = &x, .input_count = 1};
    lnx_emit_all(&b, &lnx_op_topk, attrs, (lnx_value *[]){x, LNX_INTS(&b, 1)}, 2, results, 2);
    CHECK(b.status == LNX_OK, "%s", error.message);
    lnx_status status = lnx_verify(&module, &error);
    if (status == LNX_OK) {
        const lnx_attrs *kept = &results[0]->producer->attrs;
        CHECK(!kept->dtype && !kept->layer.add.zero, "undeclared attributes are kept");
        lnx_text_stream printed;
        CHECK(lnx_text_stream_open(&printed), "out of memory");
        lnx_print(&module, printed.stream);
        char *text = lnx_text_stream_close(&printed);
        CHECK(strstr(text, expected), "%s", text);
        free(text);
    }
    lnx_module_free(&module);
    return status;
}

int main(void)
{
    for (size_t i = 0; i < LNX_CORE_OP_COUNT; i++)
        check_description(lnx_core_ops[i]);
    lnx_attrs attrs = {.axis = 1, .dtype = LNX_INT8, .layer.add.zero = 7};
    attrs.topk.smallest = true;
    CHECK(verify_topk(&attrs, ") axis=1 smallest\n") == LNX_OK, "a sound node is refused");
    attrs.topk.smallest = 2;
    CHECK(verify_topk(&attrs, "") == LNX_INTERNAL_ERROR, "a flag of 2 is accepted");
    return 0;
}
