/* A PCI function with a few registers that reach all that a real one uses. */
#pragma once

#include "pci/device.h"

#define TOY_VENDOR 0x1234
#define TOY_DEVICE 0x11e9
#define TOY_BAR0_SIZE (64 * KiB)
#define TOY_BAR1_SIZE (8 * GiB)
#define TOY_VECTORS 4

/* BAR0 starts with these, in this machine's byte order. BAR1 reads as the offset. */
struct toy_registers {
	uint64_t from, to, length;
	uint64_t copy; /* a write copies by DMA, with these flags */
	int64_t result;
	uint64_t raise; /* a write raises this vector */
	uint64_t resets;
};

#define TOY(name) offsetof(struct toy_registers, name)

struct toy {
	struct pci_function function;
	struct pci_device device;
	struct toy_registers registers;
};

void toy_init(struct toy *toy);
