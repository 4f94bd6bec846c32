/* The socket at which one guest at a time reaches a PCI device. */
#pragma once

#include "pci/device.h"

/* What the server needs of its NIC. These are called on the server's own threads. */
struct pci_host {
	void (*lock)(struct pci_host *host);
	/* `written`: a register was, so the NIC may have work to do first. */
	void (*unlock)(struct pci_host *host, bool written);
	/* Under the lock. */
	void (*report)(struct pci_host *host, const struct refusal *why);
};

struct pci_server;

/* Makes the socket, for this user alone. It replaces one that nobody listens at. */
int pci_server_new(const char *path, struct pci_device *device, struct pci_host *host,
		   struct pci_server **server, struct refusal *why);
int pci_server_start(struct pci_server *server);
/* Disconnects the guest, and removes the socket. Call it without the lock. */
void pci_server_free(struct pci_server *server);

/* Serves one connection to its end, and leaves the device ready for the next. */
void pci_serve(int connection, struct pci_device *device, struct pci_host *host);
