/* Operators that are out of scope, and are refused with the reason. */
#include "import/rule.h"

#define TRAINING(op) LNX_REFUSED(op, 1, "lonnx does not train models")

const lnx_rule lnx_refused_rules[] = {
    LNX_REFUSED("ImageDecoder", 20, "decode the image before the model runs"),
    {0},
};

const lnx_rule lnx_training_rules[] = {
    TRAINING("Adagrad"), TRAINING("Adam"), TRAINING("Gradient"), TRAINING("Momentum"), {0},
};
