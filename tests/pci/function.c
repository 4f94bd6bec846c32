#include "tests/pci/function.h"

#include <assert.h>
#include <string.h>

static struct toy *toy_of(struct pci_function *function)
{
	return container_of(function, struct toy, function);
}

static void assert_promised(const struct pci_function *function, unsigned int bar, uint64_t offset,
			    size_t size)
{
	assert(size == 1 || size == 2 || size == 4 || size == 8);
	assert(bar < PCI_FUNCTION_BARS && offset < function->bar_size[bar]);
	assert(size <= function->bar_size[bar] - offset);
}

static void bar_read(struct pci_function *function, unsigned int bar, uint64_t offset, void *data,
		     size_t size)
{
	struct toy *toy = toy_of(function);

	assert_promised(function, bar, offset, size);
	if (bar == 1)
		memcpy(data, &offset, size);
	else if (offset + size <= sizeof(toy->registers))
		memcpy(data, (char *)&toy->registers + offset, size);
}

static int copy(struct toy *toy)
{
	const struct toy_registers *registers = &toy->registers;
	struct guest_memory *memory = &toy->device.memory;
	uint8_t bytes[16 * KiB];
	size_t length = MIN(registers->length, sizeof(bytes));

	return guest_memory_read(memory, registers->from, bytes, length) ?:
		       guest_memory_write(memory, registers->to, bytes, length, registers->copy);
}

static void bar_write(struct pci_function *function, unsigned int bar, uint64_t offset,
		      const void *data, size_t size)
{
	struct toy *toy = toy_of(function);

	assert_promised(function, bar, offset, size);
	if (bar || offset + size > TOY(resets))
		return;
	memcpy((char *)&toy->registers + offset, data, size);
	if (offset == TOY(copy))
		toy->registers.result = copy(toy);
	if (offset == TOY(raise))
		toy->device.slot.raise(&toy->device.slot, toy->registers.raise);
}

static uint32_t capability_read(struct pci_function *function, unsigned int offset)
{
	assert(offset == 4 || offset == 8);
	return toy_of(function)->registers.length + offset;
}

static void capability_write(struct pci_function *function, unsigned int offset, uint32_t value)
{
	assert(offset == 4 || offset == 8);
	toy_of(function)->registers.length = value;
}

static void reset(struct pci_function *function)
{
	struct toy *toy = toy_of(function);

	toy->registers = (struct toy_registers){ .resets = toy->registers.resets + 1 };
}

void toy_init(struct toy *toy)
{
	static const struct pci_function_ops ops = { bar_read,	       bar_write, capability_read,
						     capability_write, reset,	  NULL };

	toy->function = (struct pci_function){
		.ops = &ops,
		.identity = { TOY_VENDOR, TOY_DEVICE, 0xaaaa, 0xbbbb, 0x020000, 7 },
		.bar_size = { TOY_BAR0_SIZE, TOY_BAR1_SIZE },
		.msix = { .vectors = TOY_VECTORS, .table = 0x2000, .pending = 0x3000 },
		.capability_size = 12,
	};
	toy->registers = (struct toy_registers){ 0 };
	pci_device_init(&toy->device);
	pci_device_plug(&toy->device, &toy->function);
}
