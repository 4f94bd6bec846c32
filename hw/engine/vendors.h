/* What each vendor's folder gives the rest of the device. */
#pragma once

#include "hw/model.h"

/* Each ends with a row that has no name. */
extern const struct model mlx5_models[];
extern const struct model hns_models[];
