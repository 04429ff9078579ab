/* A tensor at a glance. */
#pragma once

#include <lonnx/lonnx.h>

/* Prints the name, type and shape, the first elements, and the range of a longer tensor. */
void cli_print_summary(const lnx_port *port, const lnx_tensor *tensor);
