/* The rule of RNN, GRU and LSTM, which com.microsoft's DynamicQuantizeLSTM shares. */
#pragma once

#include "import/rule.h"

/* The row's variant is the kind of rnn. A node with more inputs than LSTM has is quantized. */
void lnx_lower_recurrent(lnx_builder *b, lnx_node_context *n);
