/* Runs a chain of gemm and depthwise layers through the cache, a band of lines at a time. */
#pragma once

#include "runtime/chain.h"

extern const lnx_chainer lnx_layer_chainer;
