/*
 * A libFuzzer target for uverbs commands, both vendors' kernel halves and what lies behind them.
 * The client's memory is one small file, whose addresses are their own bus addresses.
 *
 * The first byte chooses the model. Then come records: a kind, an argument, a count, and that many
 * pairs of a byte's place and its value, which are written into a zeroed command.
 */
#include <event2/event.h>
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stdlib.h>

#include "tests/support/host.h"
#include "util/shm.h"
#include "verbs/abi/context.h"
#include "verbs/abi/handlers.h"
#include "verbs/doorbell.h"
#include "verbs/driver.h"
#include "verbs/kernel.h"
#include "verbs/mem/mem.h"
#include "verbs/mem/phys.h"

#define MEMORY_SIZE (256 * KiB)
#define BODY_SIZE 256
#define MAX_RECORDS 48
#define RAW_ATTRS 8

enum {
	WRITE_COMMAND,
	EXTENDED_COMMAND,
	NATIVE_METHOD,
	FAILED_VERB,
	POKE,
	RING,
	DESCRIBED_METHOD,
	KINDS
};

/* At address 0 of the client's memory. */
struct frame {
	_Alignas(uint64_t) uint8_t header[sizeof(struct ib_uverbs_ioctl_hdr)];
	struct ib_uverbs_attr attrs[18];
	uint8_t body[BODY_SIZE];
	uint8_t response[2][512];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t *memory;
static struct process process = { .id = 1, .refs = 1, .memlock_reported = true };

/* The daemon's own pages are at their addresses too, far above the client's. */
static uint8_t *reach(uint64_t bus, size_t length)
{
	if (bus < MEMORY_SIZE && length > MEMORY_SIZE - bus)
		abort();
	return bus < MEMORY_SIZE ? memory + bus : (uint8_t *)(uintptr_t)bus;
}

static int dma_read(uint64_t bus, void *buf, size_t length)
{
	memmove(buf, reach(bus, length), length);
	return 0;
}

static int dma_write(uint64_t bus, const void *buf, size_t length, unsigned int flags)
{
	memmove(reach(bus, length), buf, length);
	return 0;
}

static int check_mapped(uint64_t address, uint64_t length, struct refusal *why)
{
	if (address <= MEMORY_SIZE && length <= MEMORY_SIZE - address)
		return 0;
	return refuse(why, "not-mapped", EFAULT, "not mapped");
}

/* A pin is an allocation, so that one that is never released shows as a leak. */
static int open_pin(struct phys_mem *phys, struct process *owner, struct pin **out,
		    struct refusal *why)
{
	*out = xzalloc(1);
	return 0;
}

static int survey(struct phys_mem *phys, struct pin *pinned, uint64_t address, unsigned int flags,
		  struct survey *mapping, struct refusal *why)
{
	*mapping = (struct survey){ MEMORY_SIZE, HOST_PAGE, .readable = true, .writable = true,
				    .is_plain_memory = true };
	return check_mapped(address, 1, why);
}

static int pin(struct phys_mem *phys, struct pin **pinned, const struct page_range *range,
	       uint64_t *bus, struct refusal *why)
{
	for (uint64_t i = 0; i < range->count; i++)
		bus[i] = range->address + i * HOST_PAGE;
	return 0;
}

static bool unpin(struct phys_mem *phys, struct pin *pinned)
{
	free(pinned);
	return true;
}

static int64_t fault(struct phys_mem *phys, struct pin *pinned, const struct page_request *request,
		     uint64_t *bus, struct refusal *why)
{
	*bus = request->address;
	return check_mapped(request->address, request->length, why);
}

static int64_t map(struct phys_mem *phys, struct pin *pinned, uint64_t address, uint64_t length,
		   struct refusal *why)
{
	return 0;
}

static struct ib_uverbs_ioctl_hdr *header_of(struct frame *frame)
{
	return (void *)frame->header;
}

static struct ib_uverbs_attr pointer(uint16_t id, const void *to, uint16_t length)
{
	struct ib_uverbs_attr attr = { .attr_id = id, .len = length };

	attr.data = (const uint8_t *)to - memory;
	return attr;
}

static struct ib_uverbs_attr input(uint16_t id, const void *from, uint16_t length)
{
	struct ib_uverbs_attr attr = pointer(id, from, length);

	if (length <= sizeof(attr.data))
		memcpy(&attr.data, from, sizeof(attr.data));
	return attr;
}

/* The body's first half is the core request, its second the driver's. */
static void frame_write_command(struct frame *frame, uint32_t number, uint8_t shortening)
{
	header_of(frame)->num_attrs = 5;
	frame->attrs[0] = (struct ib_uverbs_attr){ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8 };
	frame->attrs[0].data = number;
	frame->attrs[1] = input(UVERBS_ATTR_CORE_IN, frame->body, BODY_SIZE / 2);
	frame->attrs[2] = input(UVERBS_ATTR_UHW_IN, frame->body + BODY_SIZE / 2,
				BODY_SIZE / 2 - 8 * (shortening % 16));
	frame->attrs[3] = pointer(UVERBS_ATTR_CORE_OUT, frame->response[0], 512);
	frame->attrs[4] =
		pointer(UVERBS_ATTR_UHW_OUT, frame->response[1], 128 - 8 * (shortening / 16));
}

/* The body starts with the object, the method and the attributes. */
static void frame_method(struct frame *frame, uint8_t count)
{
	memcpy(&header_of(frame)->object_id, frame->body, 2 * sizeof(uint16_t));
	header_of(frame)->num_attrs = count % RAW_ATTRS;
	memcpy(frame->attrs, frame->body + 8, RAW_ATTRS * sizeof(*frame->attrs));
}

/* The method with that index among all that have a description, or NULL. */
static const struct method *described_method(const struct driver *driver, unsigned int index)
{
	static const struct method *const core[] = { context_methods, object_methods, query_methods,
						     memory_methods, NULL };
	const struct method *const *const lists[] = { core, driver->methods };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct method *const *table = lists[i]; table && *table; table++)
			for (const struct method *method = *table; method->function; method++)
				if (method->attrs && !index--)
					return method;
	return NULL;
}

/*
 * Attributes of the right shape, so that the handler is reached. The body has a 32-bit mask of the
 * optional ones to give, then a 32-bit value for each, and in its second half the driver's request.
 * Of a long input, the value is its place in the body and its extra length.
 */
static void frame_described_method(struct frame *frame, const struct method *method)
{
	struct ib_uverbs_ioctl_hdr *header = header_of(frame);
	uint32_t words[ARRAY_SIZE(frame->attrs) + 1];

	memcpy(words, frame->body, sizeof(words));
	header->object_id = method->object;
	header->method_id = method->id;
	for (size_t i = 0; i < ARRAY_SIZE(frame->attrs) && method->attrs[i].type != ATTR_END; i++) {
		const struct attr_spec *spec = &method->attrs[i];
		uint32_t value = words[1 + i];
		uint16_t length = MIN(spec->max_length, spec->min_length + (value >> 8 & 0x1ff));
		struct ib_uverbs_attr attr = { .attr_id = spec->id, .len = length };

		attr.data = value;
		if (spec->is_driver_data)
			attr = input(spec->id, frame->body + BODY_SIZE / 2, BODY_SIZE / 2);
		else if (spec->type == ATTR_OUTPUT)
			attr = pointer(spec->id, frame->response[0], length);
		else if (spec->type == ATTR_INPUT && length > sizeof(attr.data))
			attr = pointer(spec->id, frame->body + (uint8_t)value, length);
		if (spec->need == MANDATORY || words[0] >> i & 1)
			frame->attrs[header->num_attrs++] = attr;
	}
}

static void run_nic(struct ucontext *uctx, uint8_t argument)
{
	struct nic *nic = uctx->dev->nic;

	sim_now += argument * MSEC;
	nic_lock(nic);
	device_sweep(uctx->dev, true);
	nic_run(nic);
	nic_unlock(nic);
}

static void play(struct kernel *kernel, struct file *file, const uint8_t *record)
{
	struct call call = { .kernel = kernel, .process = &process, .fd = -1 };
	struct frame *frame = memset(memory, 0, sizeof(*frame));
	uint8_t kind = record[0] % KINDS, argument = record[1];
	const struct driver *driver = container_of(file, struct ucontext, file)->dev->driver;
	const struct method *method =
		kind == DESCRIBED_METHOD ? described_method(driver, argument % 64) : NULL;
	uint8_t *body = kind == POKE ? memory + (size_t)argument * KiB : frame->body;

	for (const uint8_t *pair = record + 3; pair < record + 3 + 2 * (size_t)record[2]; pair += 2)
		body[pair[0]] = pair[1];
	header_of(frame)->driver_id = driver->id;
	if (method)
		frame_described_method(frame, method);
	else if (kind == NATIVE_METHOD)
		frame_method(frame, argument);
	else if (kind <= EXTENDED_COMMAND)
		frame_write_command(frame, kind * IB_USER_VERBS_CMD_FLAG_EXTENDED | argument % 64,
				    frame->body[BODY_SIZE - 1]);
	header_of(frame)->length =
		sizeof(frame->header) + header_of(frame)->num_attrs * sizeof(*frame->attrs);
	if (kind <= NATIVE_METHOD || method)
		file->ops->ioctl(file, &call, 0);
	else if (kind == FAILED_VERB && argument % 2)
		context_explain(file, &call, frame->body - memory);
	else if (kind == FAILED_VERB)
		file->ops->mmap(file, &call, *(uint64_t *)(void *)frame->body, argument * KiB);
	else if (kind == RING)
		run_nic(container_of(file, struct ucontext, file), argument);
	if (call.fd >= 0)
		close(call.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct phys_ops phys_ops = { open_pin, survey, pin, unpin, fault, map, NULL };
	static struct event_base *base;
	struct device_config config = { .nic = { .name = "nic" } };
	struct phys_mem phys = { &phys_ops };
	struct test_host host = { .read = dma_read, .write = dma_write };
	struct kernel kernel;
	struct call call = { .kernel = &kernel, .process = &process };
	struct refusal why;
	struct file *file;

	if (!size)
		return 0;
	if (!base) {
		/* As in the daemon: events go to files that the client has closed. */
		signal(SIGPIPE, SIG_IGN);
		base = event_base_new();
		memory = shm_create("memory", MEMORY_SIZE, &process.mem_fd);
		process.pid = getpid();
		process.proc_fd = open("/proc/self", O_PATH);
	}
	memset(memory, 0, MEMORY_SIZE);
	config.nic.model = *model_at(data[0] % model_count());
	config.nic.strict = data[0] & 0x80;
	test_host_start(&host, &config.nic, NULL);
	kernel_init(&kernel, base);
	if (kernel_add_device(&kernel, &config, host.nic, host.link, &phys, &why) ||
	    kernel_open(&call, "uverbs0"))
		abort();
	file = LIST_FIRST(&kernel.files);
	for (size_t at = 1, count = 0; at + 3 <= size && count < MAX_RECORDS; count++) {
		size_t length = 3 + 2 * (size_t)data[at + 2];

		if (length > size - at)
			break;
		play(&kernel, file, data + at);
		at += length;
	}
	kernel_fini(&kernel);
	test_host_stop(&host);
	close(call.fd);
	if (process.refs != 1 || process.pinned_pages)
		abort();
	return 0;
}
