/* Carries MADs between the NICs' QP1 and the control thread. */
#pragma once

#include "verbs/cm/id.h"

/* The control thread must have no NIC locked. */
void qp1_send(struct device *dev, const struct route *route, const uint8_t bytes[MAD_SIZE]);
