/* The optional instructions of an Arm processor, which only the system can ask it about. */
#pragma once

#include <stdbool.h>

bool lnx_arm_has_dotprod(void);
bool lnx_arm_has_i8mm(void);
