/* What the operator activate shares with the layers' epilogue. */
#pragma once

#include "ops/infer.h"

/* The specs of the lnx_fused_activation that is this member of lnx_attrs. */
/* NOLINTBEGIN(*-macro-parentheses) */
#define LNX_ACTIVATION_ATTRS(member)                                                               \
    LNX_SPEC("activation", member.kind, LNX_SPEC_CHOICE, 0, LNX_FUSED_COUNT - 1,                   \
             LNX_NAMES(LNX_FUSED_KINDS(LNX_KIND_NAME))),                                           \
        LNX_ATTR(REAL, member, alpha), LNX_ATTR(REAL, member, beta), LNX_ATTR(REAL, member, high), \
        LNX_ATTR(REAL, member, gamma)
/* NOLINTEND(*-macro-parentheses) */

float lnx_apply_activation(const lnx_fused_activation *activation, float x, float slope);
