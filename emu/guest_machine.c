/* The PCI front end: a guest's memory, and a vfio-user socket in front of the vendor's firmware. */
#include "emu/machine.h"
#include "pci/server.h"

struct guest_machine {
	struct machine machine;
	struct pci_host pci_host;
	struct pci_device device;
	struct pci_server *server;
};

static struct guest_machine *guest_of(struct machine *machine)
{
	return container_of(machine, struct guest_machine, machine);
}

static struct guest_memory *memory_of(struct host *host)
{
	return &guest_of(machine_of(host))->device.memory;
}

static int dma_read(struct host *host, uint64_t bus, void *buf, size_t length)
{
	return guest_memory_read(memory_of(host), bus, buf, length);
}

static int dma_write(struct host *host, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	return guest_memory_write(memory_of(host), bus, buf, length, flags);
}

/* Each read was done when it was asked for. */
static int sync_reads(struct host *host)
{
	return 0;
}

static void sync_writes(struct host *host)
{
	guest_memory_sync(memory_of(host));
}

static struct nic *nic_of(struct pci_host *host)
{
	return container_of(host, struct guest_machine, pci_host)->machine.nic;
}

static void lock(struct pci_host *host)
{
	nic_lock(nic_of(host));
}

/* The first round after a doorbell runs on the thread that took it. Workers do any others. */
static void unlock(struct pci_host *host, bool written)
{
	if (written)
		nic_run(nic_of(host));
	nic_unlock(nic_of(host));
}

static void report(struct pci_host *host, const struct refusal *why)
{
	nic_report(nic_of(host), 0, NULL, why);
}

static int attach(struct machine *machine, const struct device_config *config, struct refusal *why)
{
	struct guest_machine *guest = guest_of(machine);
	pci_function_new *new_function = pci_function_find(&config->nic.model);
	struct pci_function *function;
	int err;

	guest->pci_host = (struct pci_host){ lock, unlock, report };
	pci_device_init(&guest->device);
	err = new_function(machine->nic, &guest->device.slot, &function, why);
	if (err)
		return err;
	pci_device_plug(&guest->device, function);
	return pci_server_new(config->pci_socket, &guest->device, &guest->pci_host, &guest->server,
			      why);
}

static int start(struct machine *machine)
{
	return pci_server_start(guest_of(machine)->server);
}

static void stop(struct machine *machine)
{
	pci_server_free(guest_of(machine)->server);
}

static void detach(struct machine *machine)
{
	struct pci_function *function = guest_of(machine)->device.function;

	if (function)
		function->ops->destroy(function);
}

const struct machine_kind guest_machine = {
	.size = sizeof(struct guest_machine),
	.dma = { dma_read, dma_write, sync_reads, sync_writes },
	.attach = attach,
	.start = start,
	.stop = stop,
	.detach = detach,
};
