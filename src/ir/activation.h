/* An activation as data, which a layer's epilogue or the operator activate applies to float32. */
#pragma once

#include <stdint.h>

/* Each operation of a formula rounds to float32, where
 *     ramp(x) = clamp(x * alpha + beta, 0, high) * gamma */
#define LNX_FUSED_KINDS(X)                                                                        \
    X(IDENTITY, "identity")                                                                       \
    X(GELU, "gelu")                                                                               \
    X(TANH_GELU, "tanh_gelu") /* x * sigmoid(x * (x * x * beta + alpha)) */                       \
    X(SIGMOID, "sigmoid")                                                                         \
    X(TANH, "tanh")                                                                               \
    X(SWISH, "swish")               /* x * sigmoid(x * alpha), which is SiLU for an alpha of 1 */ \
    X(HARD_SIGMOID, "hard_sigmoid") /* ramp(x) */                                                 \
    X(HARD_SWISH, "hard_swish")     /* x * ramp(x) */                                             \
    X(PRELU, "prelu") /* x * slope where x < 0. Without slopes, alpha is the slope. */            \
    X(CLAMP, "clamp") /* clamp(x, beta, high) */                                                  \
    X(ELU, "elu")     /* (max(x, 0) + expm1(min(x, 0) * beta) * alpha) * gamma */                 \
    X(MISH, "mish")   /* x * (p / (p + 2)), for p = e * (e + 2) and e = exp(min(x, 20)) */        \
    X(SOFTPLUS, "softplus")

#define LNX_FUSED_ENUMERATOR(constant, name) LNX_FUSED_##constant,
typedef enum lnx_fused_kind { LNX_FUSED_KINDS(LNX_FUSED_ENUMERATOR) } lnx_fused_kind;
enum { LNX_FUSED_COUNT = LNX_FUSED_SOFTPLUS + 1 };

enum { LNX_MISH_LIMIT = 20 }; /* From here on, Mish is x even in double. */

typedef struct lnx_fused_activation {
    int32_t kind;
    float alpha, beta, high, gamma;
} lnx_fused_activation;
