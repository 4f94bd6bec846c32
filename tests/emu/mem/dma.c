/* Keys, the MTT and host memory together, with this process as the client. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emu/config/spec.h"
#include "emu/mem/hostmem.h"
#include "emu/mem/stale.h"
#include "hw/mem/mkey.h"
#include "hw/queues.h"
#include "tests/support/host.h"
#include "tests/support/test.h"

#define AREA (8 * MiB)

static struct hostmem *mem;
static struct phys_mem *phys;
static struct process *self;
static struct test_host host;
static uint8_t *area; /* aligned to its size */
static uint64_t bus[AREA / HOST_PAGE];

static int host_read(uint64_t address, void *buf, size_t length)
{
	return hostmem_read(mem, address, buf, length);
}

static int host_write(uint64_t address, const void *buf, size_t length, unsigned int flags)
{
	return hostmem_write(mem, address, buf, length, flags);
}

static void *map_anonymous(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(memory, MAP_FAILED);
	return memory;
}

static struct process *process_with_pid(pid_t pid)
{
	static owner_t last_id;
	struct process *process = process_new(++last_id, pid, open("/proc/self/mem", O_RDWR),
					      map_anonymous(sizeof(struct client_page)));

	process->proc_fd = open("/proc/self", O_PATH);
	process->exec_guard = (uintptr_t)map_anonymous(1);
	return process;
}

static void start(const char *layout, uint64_t seed)
{
	struct device_config config = { .nic.seed = seed };
	struct refusal why;

	ck_assert_int_eq(spec_set(&config, "pages", layout, &why), 0);
	config.nic.model = *model_find("mlx5");
	host = (struct test_host){ .read = host_read, .write = host_write };
	test_host_start(&host, &config.nic, NULL);
	mem = hostmem_new(&config, &host.host);
	phys = hostmem_phys(mem);
	self = self ?: process_with_pid(getpid());
	area = (void *)align_up((uintptr_t)map_anonymous(2 * AREA), AREA);
}

static struct pin *pin(struct process *process, const void *address, uint64_t count,
		       uint64_t *pages)
{
	struct page_range range = { (uintptr_t)address, count, HOST_PAGE };
	struct refusal why;
	struct pin *held;

	if (phys->ops->open(phys, process, &held, &why) ||
	    phys->ops->pin(phys, &held, &range, pages, &why))
		ck_abort_msg("%s", why.text);
	return held;
}

static void stop(struct pin *last)
{
	phys->ops->unpin(phys, last);
	hostmem_free(mem);
	test_host_stop(&host);
}

static void write_now(uint64_t address, const char *text)
{
	ck_assert_int_eq(hostmem_write(mem, address, text, strlen(text), DMA_RELEASE), 0);
	hostmem_sync_writes(mem);
}

static void check_read(uint64_t address, const char *text)
{
	char got[32] = "";

	ck_assert_int_eq(hostmem_read(mem, address, got, strlen(text)), 0);
	ck_assert_int_eq(hostmem_sync_reads(mem), 0);
	ck_assert_str_eq(got, text);
}

START_TEST(corrupt_mtt_entry_sends_the_data_elsewhere)
{
	uint64_t *pages = xzalloc(4 * sizeof(*pages));
	struct mkey_config config = { .access = IBV_ACCESS_LOCAL_WRITE,
				      .valid = true,
				      .length = 4 * HOST_PAGE,
				      .mtt = { pages, 4, 0, 4 * HOST_PAGE, HOST_PAGE_SHIFT } };
	struct key_access access = { .rights = IBV_ACCESS_LOCAL_WRITE, .length = 4 };
	struct refusal why;
	struct pin *held;

	start("scattered", 1);
	held = pin(self, area, 4, pages);
	ck_assert_int_eq(nic_alloc_pd(host.nic, &config.pd, &why), 0);
	ck_assert_int_eq(nic_create_mkey(host.nic, &config, &access.key, &why), 0);
	access.pd = config.pd;
	access.addr = HOST_PAGE + 8;
	ck_assert_int_eq(mkey_write(host.nic, &access, "good", 0, &why), 0);
	pages[1] = pages[3];
	ck_assert_int_eq(mkey_write(host.nic, &access, "lost", 0, &why), 0);
	hostmem_sync_writes(mem);
	ck_assert_mem_eq(area + HOST_PAGE + 8, "good", 4);
	ck_assert_mem_eq(area + 3 * HOST_PAGE + 8, "lost", 4);

	pages[1] += HOST_PAGE;
	ck_assert_int_eq(mkey_write(host.nic, &access, "none", 0, &why), -EFAULT);
	ck_assert_ptr_nonnull(strstr(why.text, "DMA fault"));
	nic_destroy_mkey(host.nic, access.key, NULL, NULL);
	nic_free_pd(host.nic, config.pd, NULL);
	stop(held);
}
END_TEST

static const struct {
	const char *name;
	uint64_t run; /* 0: any */
} layouts[] = {
	{ "scattered", HOST_PAGE },
	{ "8K", 8 * KiB },
	{ "64K", 64 * KiB },
	{ "512K", 512 * KiB },
	{ "1M", MiB },
	{ "2M", 2 * MiB },
	{ "1G", AREA },
	{ "contiguous", AREA },
	{ "random", 0 },
};

static void check_layout(uint64_t run)
{
	for (uint64_t i = 0; i < ARRAY_SIZE(bus); i++) {
		bool follows = i && bus[i] == bus[i - 1] + HOST_PAGE;

		if (run &&
		    (follows != (i * HOST_PAGE % run != 0) || bus[i] % run != i * HOST_PAGE % run))
			ck_abort_msg("page %lu is at %#lx", (unsigned long)i,
				     (unsigned long)bus[i]);
		if (hostmem_write(mem, bus[i] + 8, &i, sizeof(i), DMA_COPY))
			ck_abort_msg("page %lu is not on the bus", (unsigned long)i);
	}
	hostmem_sync_writes(mem);
	for (uint64_t i = 0; i < ARRAY_SIZE(bus); i++)
		if (memcmp(area + i * HOST_PAGE + 8, &i, sizeof(i)) != 0)
			ck_abort_msg("page %lu got another's data", (unsigned long)i);
}

START_TEST(layout_has_its_runs_and_each_page_its_own_address)
{
	for (uint64_t seed = 0; seed < (layouts[_i].run ? 3 : 24); seed++) {
		struct pin *held;

		start(layouts[_i].name, seed);
		held = pin(self, area, ARRAY_SIZE(bus), bus);
		check_layout(layouts[_i].run);
		stop(held);
		munmap(area, AREA);
	}
}
END_TEST

static uint64_t digest_of_runs(uint64_t seed)
{
	uint64_t digest = 0;

	start("random", seed);
	stop(pin(self, area, ARRAY_SIZE(bus), bus));
	for (size_t i = 1; i < ARRAY_SIZE(bus); i++)
		digest = mix_seed(digest, bus[i] == bus[i - 1] + HOST_PAGE);
	return digest;
}

START_TEST(seed_alone_decides_the_random_runs)
{
	unsigned int different = 0;

	for (uint64_t seed = 0; seed < 16; seed++) {
		uint64_t digest = digest_of_runs(seed);

		ck_assert_uint_eq(digest_of_runs(seed), digest);
		different += digest_of_runs(seed + 16) != digest;
	}
	ck_assert_uint_ge(different, 8);
}
END_TEST

START_TEST(page_keeps_its_address_until_its_last_pin_goes)
{
	struct pin *first, *second;
	uint64_t again[2];

	start("scattered", 1);
	first = pin(self, area, 2, bus);
	second = pin(self, area + HOST_PAGE, 2, again);
	ck_assert_uint_eq(again[0], bus[1]);
	phys->ops->unpin(phys, first);
	write_now(bus[1], "kept");
	ck_assert_str_eq((char *)area + HOST_PAGE, "kept");
	ck_assert_int_eq(hostmem_write(mem, bus[0], "x", 1, 0), -EFAULT);
	ck_assert_int_eq(hostmem_read(mem, 0, again, 1), -EFAULT);
	stop(second);
	ck_assert(!pin_filter_hits(&self->page->pins, (uintptr_t)area, (uintptr_t)area + AREA));
}
END_TEST

/* More clients, vectors and copies than the queue holds; with pid 0, process_vm_* fails. */
START_TEST(queue_overflows_without_loss_by_either_route)
{
	enum {
		CLIENTS = DMA_BATCHES + 2,
		PAGES = 64
	};
	static uint8_t expected[CLIENTS * PAGES * HOST_PAGE], got[sizeof(expected)];
	struct pin *pins[CLIENTS];
	uint64_t state = 1;

	start("scattered", 1);
	for (size_t i = 0; i < CLIENTS; i++) {
		struct process *process = process_with_pid(i % 2 ? 0 : getpid());

		pins[i] = pin(process, area + i * PAGES * HOST_PAGE, PAGES, bus + i * PAGES);
		process_put(process);
	}
	for (size_t at = 0; at < sizeof(expected); at += 64) {
		size_t length = 1 + random_next(&state) % 64;
		unsigned int flags = random_next(&state) % 8;

		memset(expected + at, 1 + (int)(state % 255), length);
		if (hostmem_write(mem, bus[at / HOST_PAGE] + at % HOST_PAGE, expected + at, length,
				  flags))
			ck_abort_msg("DMA fault");
	}
	hostmem_sync_writes(mem);
	ck_assert(!memcmp(area, expected, sizeof(expected)));
	for (size_t at = sizeof(got); at; at -= 64)
		hostmem_read(mem, bus[(at - 64) / HOST_PAGE] + (at - 64) % HOST_PAGE, got + at - 64,
			     64);
	ck_assert_int_eq(hostmem_sync_reads(mem), 0);
	ck_assert(!memcmp(got, expected, sizeof(expected)));
	for (size_t i = 1; i < CLIENTS; i++)
		phys->ops->unpin(phys, pins[i]);
	stop(pins[0]);
}
END_TEST

/* The kernel copies each local vector by itself, and tears words unless it starts at one. */
START_TEST(vectors_are_cut_only_between_words)
{
	static const struct {
		size_t address, length;
		unsigned int flags;
	} writes[] = { { 3, 2, 0 }, { 5, 4091, 0 }, { 4096, 13, 0 }, { 4109, 2, DMA_RELEASE } };
	static const size_t vectors[] = { 5, 4096, 7 };
	static const uint8_t bytes[2 * HOST_PAGE];
	static struct dma_queue queue = { .host = &host.host };
	const struct dma_batch *batch = queue.writes.batches;
	struct dma_target target = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(writes); i++)
		dma_queue_write(&queue, &target, writes[i].address, bytes + writes[i].address,
				writes[i].length, writes[i].flags);
	ck_assert_uint_eq(batch->locals, ARRAY_SIZE(vectors));
	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
		ck_assert_uint_eq(batch->local[i].iov_len, vectors[i]);
}
END_TEST

START_TEST(completion_lands_after_data_that_was_queued_later)
{
	struct pin *held;

	start("scattered", 1);
	held = pin(self, area, 1, bus);
	hostmem_write(mem, bus[0], "last", 4, DMA_COMPLETION | DMA_RELEASE);
	write_now(bus[0], "data");
	ck_assert_str_eq((char *)area, "last");
	stop(held);
}
END_TEST

START_TEST(pinned_page_outlives_mprotect_and_a_hole_spares_its_neighbours)
{
	struct pin *held;
	char byte = 1;

	start("scattered", 1);
	held = pin(self, area, 4, bus);
	ck_assert_int_eq(mprotect(area + HOST_PAGE, HOST_PAGE, PROT_READ), 0);
	ck_assert_int_eq(munmap(area + 2 * HOST_PAGE, HOST_PAGE), 0);
	for (size_t i = 0; i < 4; i++)
		hostmem_write(mem, bus[i], "data", 4, 0);
	hostmem_sync_writes(mem);
	ck_assert_str_eq((char *)area + HOST_PAGE, "data");
	ck_assert_str_eq((char *)area + 3 * HOST_PAGE, "data");
	ck_assert_ptr_nonnull(strstr(host.last_line, "was unmapped while registered"));
	hostmem_read(mem, bus[2], &byte, 1);
	ck_assert_int_eq(hostmem_sync_reads(mem), -EFAULT);
	ck_assert_int_eq(byte, 0);
	stop(held);
}
END_TEST

START_TEST(stopped_process_is_not_touched)
{
	struct pin *held;
	char byte;

	start("scattered", 1);
	held = pin(self, area, 1, bus);
	hostmem_write(mem, bus[0], "x", 1, 0);
	hostmem_read(mem, bus[0], &byte, 1);
	self->stopped = true;
	hostmem_sync_writes(mem);
	ck_assert_int_eq(hostmem_sync_reads(mem), -EFAULT);
	ck_assert_int_eq(area[0], 0);
	ck_assert_str_eq(host.last_name, "process-gone");
	stop(held);
}
END_TEST

/* The pid is that of another image, in which the region's address is mapped and the guard is not.
 */
START_TEST(transfer_by_pid_stops_at_the_exec_guard)
{
	struct process *process = process_with_pid(getpid());
	struct pin *held;
	char byte = 1;

	start("scattered", 1);
	held = pin(process, area, 1, bus);
	write_now(bus[0], "old");
	ck_assert_int_eq(munmap((void *)(uintptr_t)process->exec_guard, 1), 0);
	ck_assert_int_eq(dup2(open("/dev/null", O_RDWR), process->mem_fd), process->mem_fd);
	hostmem_write(mem, bus[0], "new", 3, 0);
	hostmem_sync_writes(mem);
	ck_assert_str_eq((char *)area, "old");
	hostmem_read(mem, bus[0], &byte, 1);
	ck_assert_int_eq(hostmem_sync_reads(mem), -EFAULT);
	ck_assert_int_eq(byte, 0);
	stop(held);
	process_put(process);
}
END_TEST

START_TEST(paused_page_gets_only_the_bytes_that_dma_wrote)
{
	struct pin *held;

	start("scattered", 1);
	held = pin(self, area, 1, bus);
	memcpy(area, "aaaaaaaa", 9);
	ck_assert_uint_eq(hostmem_first_pinned(mem, self, 0, UINT64_MAX), (uintptr_t)area);
	ck_assert_uint_eq(hostmem_first_pinned(mem, self, (uintptr_t)area + AREA, UINT64_MAX),
			  UINT64_MAX);
	hostmem_unmap_begin(mem, self, (uintptr_t)area, (uintptr_t)area + AREA, FATE_GONE);
	write_now(bus[0] + 2, "dd");
	check_read(bus[0], "aaddaaaa");
	ck_assert_str_eq((char *)area, "aaaaaaaa");
	area[7] = 'c';
	hostmem_unmap_end(mem, self, (uintptr_t)area, (uintptr_t)area + AREA, FATE_KEPT);
	ck_assert_str_eq((char *)area, "aaddaaac");
	check_read(bus[0], "aaddaaac");
	ck_assert_str_eq(host.last_line, "");
	stop(held);
}
END_TEST

START_TEST(each_generation_of_orphans_keeps_its_own_page)
{
	static struct pin *pins[100];
	struct pin *neighbour;
	uint64_t live;
	char text[16];

	start(layouts[_i].name, 1);
	neighbour = pin(self, area + HOST_PAGE, 1, &live);
	for (size_t i = 0; i < ARRAY_SIZE(pins); i++) {
		pins[i] = pin(self, area, 2, bus + 2 * i);
		ck_assert_uint_eq(bus[2 * i + 1], live);
		snprintf((char *)area, 16, "page %zu", i);
		hostmem_unmap_begin(mem, self, (uintptr_t)area, (uintptr_t)area + HOST_PAGE,
				    FATE_GONE);
		hostmem_unmap_end(mem, self, (uintptr_t)area, (uintptr_t)area + HOST_PAGE,
				  FATE_GONE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(pins); i++) {
		snprintf(text, sizeof(text), "page %zu", i);
		check_read(bus[2 * i], text);
		phys->ops->unpin(phys, pins[i]);
	}
	stop(neighbour);
}
END_TEST

START_TEST(orphans_past_the_limit_fault_rather_than_grow)
{
	struct pages pages = { .copy_limit = 1 };
	struct page_range range;
	struct refusal why;
	struct bus_frame *frame;
	struct pin *held;
	char byte;

	start("scattered", 1);
	pages.host = &host.host;
	range = (struct page_range){ (uintptr_t)area, 3, HOST_PAGE };
	area[0] = area[HOST_PAGE] = 7;
	ck_assert_int_eq(pages_open(&pages, self, &held, &why), 0);
	ck_assert_int_eq(pages_pin(&held, &range, bus, &why), 0);
	stale_pause(held->space, range.address, range.address + AREA, FATE_GONE);
	stale_apply_fate(held->space, range.address, range.address + AREA, FATE_GONE);
	frame = held->spans[0].frame;
	ck_assert(!stale_read(frame, 0, &byte, 1) && byte == 7);
	ck_assert_int_eq(stale_read(frame, HOST_PAGE, &byte, 1), -EFAULT);
	ck_assert(!stale_read(frame, 2 * HOST_PAGE, &byte, 1) && byte == 0);
	ck_assert_int_eq(stale_write(frame, 2 * HOST_PAGE, &byte, 1), -EFAULT);
	ck_assert_ptr_nonnull(strstr(host.last_line, "keeps at most 4 KiB"));
	ck_assert(pages_unpin(held));
	ck_assert_uint_eq(pages.copies, 0);
}
END_TEST

/* Kernels before 6.11 have only the text. */
START_TEST(text_of_the_mappings_tells_the_same_as_the_query)
{
	struct mappings mappings;
	const struct mapping *found;

	start("scattered", 1);
	mappings_open(&mappings, self);
	mappings.text_only = _i;
	for (int round = 0; round < 2; round++) {
		uint8_t *at = area + round * MiB;

		ck_assert_int_eq(mprotect(at + HOST_PAGE, HOST_PAGE, PROT_READ), 0);
		ck_assert_int_eq(munmap(at + 2 * HOST_PAGE, HOST_PAGE), 0);
		mappings_rewind(&mappings);
		found = mappings_at(&mappings, (uintptr_t)at);
		ck_assert(found && found->writable && found->anonymous);
		ck_assert_uint_eq(found->end, (uintptr_t)at + HOST_PAGE);
		found = mappings_at(&mappings, (uintptr_t)at + HOST_PAGE);
		ck_assert(found && found->readable && !found->writable);
		ck_assert_uint_eq(found->page_size, HOST_PAGE);
		ck_assert_ptr_null(mappings_at(&mappings, (uintptr_t)at + 2 * HOST_PAGE));
		ck_assert_ptr_nonnull(mappings_at(&mappings, (uintptr_t)at + 3 * HOST_PAGE));
	}
	/* With no huge page reserved, this still maps. */
	area = mmap(NULL, 2 * MiB, PROT_READ,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
	if (area != MAP_FAILED) {
		mappings_rewind(&mappings);
		ck_assert_uint_ge(mappings_at(&mappings, (uintptr_t)area)->page_size, 2 * MiB);
	}
	mappings_close(&mappings);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dma");

	ADD_TEST(suite, corrupt_mtt_entry_sends_the_data_elsewhere);
	ADD_ROWS(suite, layout_has_its_runs_and_each_page_its_own_address, layouts);
	ADD_TEST(suite, seed_alone_decides_the_random_runs);
	ADD_TEST(suite, page_keeps_its_address_until_its_last_pin_goes);
	ADD_TEST(suite, queue_overflows_without_loss_by_either_route);
	ADD_TEST(suite, vectors_are_cut_only_between_words);
	ADD_TEST(suite, completion_lands_after_data_that_was_queued_later);
	ADD_TEST(suite, pinned_page_outlives_mprotect_and_a_hole_spares_its_neighbours);
	ADD_TEST(suite, stopped_process_is_not_touched);
	ADD_TEST(suite, transfer_by_pid_stops_at_the_exec_guard);
	ADD_TEST(suite, paused_page_gets_only_the_bytes_that_dma_wrote);
	ADD_ROWS(suite, each_generation_of_orphans_keeps_its_own_page, layouts);
	ADD_TEST(suite, orphans_past_the_limit_fault_rather_than_grow);
	test_add(suite, text_of_the_mappings_tells_the_same_as_the_query, 2);
	return suite;
}
