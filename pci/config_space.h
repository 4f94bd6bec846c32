/* The config space of a PCI Express endpoint with MSI-X, and no INTx. */
#pragma once

#include <linux/pci_regs.h>

#include "hw/pci_function.h"

/* Where the vendor-specific capability is. Only its header is kept here. */
#define CONFIG_VENDOR_CAPABILITY 0xc0

struct config_space {
	uint8_t bytes[PCI_CFG_SPACE_EXP_SIZE];
	uint8_t writable[PCI_CFG_SPACE_EXP_SIZE]; /* the bits of each byte that a write changes */
};

/* Gives every register its value at power-on. */
void config_reset(struct config_space *config, const struct pci_function *function);
/* The bytes lie inside config space. True if they ask for a function-level reset. */
bool config_write(struct config_space *config, size_t offset, const uint8_t *data, size_t size);
bool config_bus_master(const struct config_space *config);
