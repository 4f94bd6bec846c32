/* A ConnectX on a PCI bus. */
#pragma once

#include "hw/pci_function.h"

pci_function_new mlx5_pci_function_new;
