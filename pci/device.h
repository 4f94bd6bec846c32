/* A PCI function in a guest, and the vfio-user commands that act on it. */
#pragma once

#include "pci/config_space.h"
#include "pci/memory.h"
#include "pci/protocol.h"

/* After pci_device_init(), all of it is under the NIC's lock. */
struct pci_device {
	struct pci_slot slot;
	struct pci_function *function;
	struct guest_memory memory;
	struct config_space config;
	int vectors[PCI_FUNCTION_MAX_VECTORS]; /* eventfds, or -1 */
	bool negotiated;
};

/* A command, which its reply then replaces. */
struct pci_message {
	struct vfio_user_header header;
	union vfio_user_payload payload;
	int fds[VFIO_USER_MAX_FDS];
	unsigned int fd_count; /* 0 once the device has taken them */
};

/* Prepares the slot and the memory, which the function needs from its start. */
void pci_device_init(struct pci_device *device);
void pci_device_plug(struct pci_device *device, struct pci_function *function);
/* The header's size is within the message. On failure the reply is the error. */
int pci_device_command(struct pci_device *device, struct pci_message *message, struct refusal *why);
/* Resets the function, and lets go of all that the guest gave. */
void pci_device_disconnect(struct pci_device *device);
