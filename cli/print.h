/* Text for the terminal. */
#pragma once

#include <lonnx/tools.h>
#include <stdbool.h>
#include <stdio.h>

/* Prints text from a model or a file, with control characters and stray bytes as escapes. */
void cli_print_text(FILE *stream, const char *text);

/* Prints a JSON string, with its quotes, or null for NULL. */
void cli_print_json(FILE *stream, const char *text);

/* Prints a line's start such as: pixels: float32[1, 3, 224, 224] */
void cli_print_signature(const lnx_port *port, const lnx_tensor *tensor);

/* Prints the name, type and shape, the first elements, and the range of a longer tensor. */
void cli_print_summary(const lnx_port *port, const lnx_tensor *tensor);

/* Prints the report's text or its JSON, and frees both. */
void cli_print_report(const lnx_report *report, bool json);

/* Prints one escaped line to standard error. Returns false. */
bool cli_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns whether the status is LNX_OK, and prints the error if not. */
bool cli_check(lnx_status status, const lnx_error *error);

/* Prints a warning to standard error. */
lnx_warning_fn cli_print_warning;
