#include "emu/process_machine.h"
#include "emu/regions.h"

#include "emu/mem/hostmem.h"
#include "verbs/doorbell.h"

/* A program on another CPU answers a message within this time, which is less than a sleep takes. */
#define SWEEP_LINGER (3 * USEC)
/*
 * After that the sweep sleeps for a sixteenth of the time for which it has found nothing, within
 * these bounds. In a virtual machine, a shorter sleep leaves no time to a program on the same CPU.
 */
#define SWEEP_MIN (15 * USEC)
#define SWEEP_MAX (8 * MSEC)

struct process_machine {
	struct machine machine;
	struct device *dev;
	struct hostmem *mem;

	/* Of the sweep, under the NIC's lock. */
	uint64_t last_rang, last_check;
	bool sweeps_registers, is_lingering;
};

static struct process_machine *process_of(struct machine *machine)
{
	return container_of(machine, struct process_machine, machine);
}

struct hostmem *machine_memory(struct machine *machine)
{
	return process_of(machine)->mem;
}

static int dma_read(struct host *host, uint64_t bus, void *buf, size_t length)
{
	return hostmem_read(machine_memory(machine_of(host)), bus, buf, length);
}

static int dma_write(struct host *host, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	return hostmem_write(machine_memory(machine_of(host)), bus, buf, length, flags);
}

static int sync_reads(struct host *host)
{
	return hostmem_sync_reads(machine_memory(machine_of(host)));
}

static void sync_writes(struct host *host)
{
	hostmem_sync_writes(machine_memory(machine_of(host)));
}

static const void *read_failure(struct host *host, struct refusal *why)
{
	return hostmem_read_failure(machine_memory(machine_of(host)), why);
}

static bool take_loss(struct host *host, struct dma_loss *loss)
{
	return hostmem_take_loss(machine_memory(machine_of(host)), loss);
}

static void prefetch(struct machine *machine)
{
	hostmem_prefetch(machine_memory(machine));
}

static void answer_doorbells(struct machine *machine)
{
	device_answer_doorbells(process_of(machine)->dev);
}

void machine_sweep_soon(struct machine *machine)
{
	struct process_machine *self = process_of(machine);
	struct nic *nic = machine->nic;

	nic_lock(nic);
	self->last_rang = monotonic_now();
	machine->front_end_due = MIN(machine->front_end_due, self->last_rang + MSEC);
	nic_unlock(nic);
}

static uint64_t next_sweep(const struct process_machine *self, enum sweep_result result,
			   uint64_t time)
{
	uint64_t pause = (time - self->last_rang) / 16;

	if (result == SWEEP_UNNEEDED)
		return NEVER;
	if (result == SWEEP_CHECKS_ONLY)
		return self->last_check + DOORBELL_CHECK_PERIOD;
	return time + MIN(SWEEP_MAX, MAX(SWEEP_MIN, pause));
}

static void sweep(struct machine *machine, uint64_t time, bool received)
{
	struct process_machine *self = process_of(machine);
	bool check = time - self->last_check >= DOORBELL_CHECK_PERIOD;
	enum sweep_result result = device_sweep(self->dev, check);

	if (check)
		self->last_check = time;
	/* The time that the program has for its answer starts once it has the message. */
	if (result == SWEEP_RANG || received) {
		nic_run(machine->nic);
		self->last_rang = time = monotonic_now();
	}
	self->sweeps_registers = result >= SWEEP_QUIET;
	self->is_lingering = self->sweeps_registers && time < self->last_rang + SWEEP_LINGER;
	machine->front_end_due = self->is_lingering ? NEVER : next_sweep(self, result, time);
}

static bool watch(struct machine *machine, uint64_t time, bool received)
{
	struct process_machine *self = process_of(machine);
	bool may_be_answered = received && self->sweeps_registers;

	if (self->is_lingering || may_be_answered || machine->front_end_due <= time)
		sweep(machine, time, received);
	return self->is_lingering;
}

static int attach(struct machine *machine, const struct device_config *config, struct refusal *why)
{
	struct process_machine *self = process_of(machine);
	struct kernel *kernel = &machine->daemon->kernel;
	int err;

	self->mem = hostmem_new(config, &machine->host);
	err = kernel_add_device(kernel, config, machine->nic, machine->link,
				hostmem_phys(self->mem), why);
	if (!err)
		self->dev = kernel->devices[kernel->device_count - 1];
	return err;
}

static void detach(struct machine *machine)
{
	hostmem_free(machine_memory(machine));
}

const struct machine_kind process_machine = {
	.size = sizeof(struct process_machine),
	.dma = { dma_read, dma_write, sync_reads, sync_writes, read_failure, take_loss },
	.attach = attach,
	.detach = detach,
	.prefetch = prefetch,
	.answer_doorbells = answer_doorbells,
	.watch = watch,
	.key_details = &region_details,
};
