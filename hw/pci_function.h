/* A NIC as its PCI bus sees it. A vendor's firmware implements this, and pci/ serves it. */
#pragma once

#include "util/refusal.h"

struct model;
struct nic;
struct pci_function;

/* Every BAR is 64-bit memory, so BAR n takes the registers 2n and 2n + 1 of config space. */
#define PCI_FUNCTION_BARS 3
#define PCI_FUNCTION_MAX_VECTORS 256
#define PCI_FUNCTION_MAX_CAPABILITY 64

struct pci_identity {
	uint16_t vendor, device;
	uint16_t subsystem_vendor, subsystem;
	uint32_t class_code; /* 0x020000 for Ethernet */
	uint8_t revision;
};

/* The virtual machine's monitor keeps the table and the pending bits, at these offsets. */
struct pci_msix {
	unsigned int vectors; /* from 1 to PCI_FUNCTION_MAX_VECTORS */
	unsigned int bar;
	uint32_t table, pending;
};

/*
 * All but destroy() are called under the NIC's lock. An access is of 1, 2, 4 or 8 bytes, in the
 * order that they have in memory, and lies inside its BAR. Nothing else about it has been checked.
 * After a write the caller runs the NIC, so a doorbell need only make its queue runnable.
 */
struct pci_function_ops {
	/* `data` holds zeros on entry. */
	void (*bar_read)(struct pci_function *function, unsigned int bar, uint64_t offset,
			 void *data, size_t size);
	void (*bar_write)(struct pci_function *function, unsigned int bar, uint64_t offset,
			  const void *data, size_t size);
	/*
	 * Needed only with a vendor-specific capability. They get the aligned 32-bit accesses that
	 * follow its header of 4 bytes, with `offset` counted from the start of that header.
	 */
	uint32_t (*capability_read)(struct pci_function *function, unsigned int offset);
	void (*capability_write)(struct pci_function *function, unsigned int offset,
				 uint32_t value);
	/*
	 * Returns to the state at power-on, with every object destroyed. The guest has asked for
	 * it, has rebooted or is gone, so its memory may be out of reach already.
	 */
	void (*reset)(struct pci_function *function);
	/* Follows a reset, if there has been a guest. The NIC is freed next. */
	void (*destroy)(struct pci_function *function);
};

/* What the function is plugged into. Its DMA goes through struct host, by guest address. */
struct pci_slot {
	/*
	 * Sends an MSI-X message, after every DMA write made so far. It needs the NIC's lock and
	 * never blocks. A vector that the guest has not set up is dropped.
	 */
	void (*raise)(struct pci_slot *slot, unsigned int vector);
};

/* The vendor fills in all of this, and none of it changes afterwards. */
struct pci_function {
	const struct pci_function_ops *ops;
	struct pci_identity identity;
	uint64_t bar_size[PCI_FUNCTION_BARS]; /* a power of two from 4 KiB, or 0 for none */
	struct pci_msix msix;
	/* Of its vendor-specific capability: 0 for none, or up to PCI_FUNCTION_MAX_CAPABILITY. */
	uint8_t capability_size;
};

/*
 * Attaches a vendor's firmware to a new NIC, which is not locked, as its front end. `nic` and
 * `slot` outlive it. The objects that it creates have owner 0.
 */
typedef int pci_function_new(struct nic *nic, struct pci_slot *slot, struct pci_function **function,
			     struct refusal *why);

/* NULL if the firmware of the model's vendor is not modelled. */
pci_function_new *pci_function_find(const struct model *model);
