/* The rings that the daemon shares behave as the private memory that the provider asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/memory.h"
#include "verbs/preload/protocol.h"

static const char *const chips[] = { "mlx5", "hip08", "hip09" };

struct arena_view {
	uint8_t *start;		 /* NULL if the process has no arena */
	uint8_t *first_rings;	 /* the first stretch that is in use */
	size_t first_size, used; /* bytes */
};

static struct arena_view view_arena(void)
{
	FILE *maps = RIG_NEW(fopen("/proc/self/maps", "re"));
	struct arena_view view = { 0 };
	char *line = NULL, *rest;
	size_t size = 0;

	while (getline(&line, &size, maps) > 0) {
		uint8_t *start = (uint8_t *)strtoul(line, &rest, 16);
		uint8_t *end = (uint8_t *)strtoul(rest + 1, &rest, 16);

		if (!strstr(line, "rnicemu-rings"))
			continue;
		view.start = view.start ?: start;
		if (strncmp(rest, " rw-s", 5) != 0)
			continue;
		if (!view.first_rings) {
			view.first_rings = start;
			view.first_size = end - start;
		}
		view.used += end - start;
	}
	free(line);
	fclose(maps);
	return view;
}

/* Enough messages for every ring to wrap. */
static void check_traffic(struct rig_pair pair)
{
	for (uint64_t seed = 1; seed <= 300; seed++) {
		rig_fill(pair.a->buf.data, 100, seed);
		rig_post_recv(pair.b, seed, 0, 100);
		rig_post_op(pair.a, IBV_WR_SEND, 100);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).wr_id, seed);
		rig_check_fill(pair.b->buf.data, 100, seed);
	}
}

static struct rig_pair start_sharing(const char *chip)
{
	struct rig_pair pair;

	test_need_glibc_allocator();
	pair = start_pair(chip);
	ck_assert_uint_gt(view_arena().used, 0);
	return pair;
}

START_TEST(destroyed_queues_give_their_rings_back)
{
	struct rig_pair pair = start_sharing(chips[_i]);
	size_t used = view_arena().used;

	for (int round = 0; round < 20; round++) {
		struct rig_pair other = another_pair(pair);

		ck_assert_uint_gt(view_arena().used, used);
		check_traffic(other);
		rig_end_destroy(other.a);
		rig_end_destroy(other.b);
		ck_assert_uint_eq(view_arena().used, used);
	}
	check_traffic(pair);
	emu_expect_silence();
}
END_TEST

START_TEST(strict_shares_nothing)
{
	check_traffic(start_pair(xasprintf("%s --strict", chips[_i])));
	ck_assert_ptr_null(view_arena().start);
}
END_TEST

START_TEST(queues_work_once_the_arena_is_full)
{
	struct rig_pair pair = start_sharing(chips[_i]);

	for (int entries = 128 * KiB; entries; entries /= 2) {
		for (size_t used = 0; used != view_arena().used;) {
			used = view_arena().used;
			rig_cq(pair.a->dev, entries);
		}
	}
	ck_assert_uint_gt(view_arena().used, RING_ARENA_SIZE - 4 * getpagesize());
	check_traffic(another_pair(pair));
	check_traffic(pair);
}
END_TEST

static void expect_success(pid_t child)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}

START_TEST(fork_child_gets_a_copy)
{
	struct rig_pair pair = start_sharing(chips[_i]);
	struct arena_view view = view_arena();
	uint8_t *before = xzalloc(view.first_size);
	pid_t child;

	check_traffic(pair);
	memcpy(before, view.first_rings, view.first_size);
	child = fork();
	if (!child) {
		bool is_copy = !memcmp(view.first_rings, before, view.first_size);

		memset(view.first_rings, 0xff, view.first_size);
		_exit(!is_copy || view_arena().start);
	}
	expect_success(child);
	rig_check_same("the parent's rings", view.first_rings, before, view.first_size);
	check_traffic(pair);
	free(before);
}
END_TEST

START_TEST(fork_child_makes_queues_of_its_own)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;
	pid_t child;

	/* libibverbs then keeps the rings from children. */
	if (_i % 2)
		setenv("RDMAV_FORK_SAFE", "1", 1);
	pair = start_sharing(chips[_i / 2]);
	child = fork();
	if (!child) {
		struct rig_dev *dev = rig_open(NULL);
		struct rig_pair own = rig_pair(dev, dev, &config);

		check_traffic(own);
		rig_end_destroy(own.a);
		_exit(0);
	}
	check_traffic(pair);
	expect_success(child);
	check_traffic(pair);
}
END_TEST

static unsigned int allocations;

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
		      uint64_t resource_type)
{
	size_t rounded = align_up(size, getpagesize());
	struct arena_view before = view_arena();
	void *memory = NULL;

	RIG_OK(posix_memalign(&memory, getpagesize(), rounded));
	ck_assert_uint_eq(view_arena().used, before.used);
	allocations++;
	return memset(memory, 0, rounded);
}

static void release(struct ibv_pd *pd, void *context, void *memory, uint64_t resource_type)
{
	free(memory);
}

START_TEST(what_the_programs_own_allocator_gets_stays_private)
{
	struct rig_pair pair = start_sharing("mlx5");
	struct rig_dev dev = *pair.a->dev;
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_parent_domain_init_attr attr = {
		.pd = dev.pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
		.alloc = allocate,
		.free = release,
	};

	dev.pd = RIG_NEW(ibv_alloc_parent_domain(dev.context, &attr));
	pair = rig_pair(&dev, &dev, &config);
	ck_assert_uint_gt(allocations, 0);
	check_traffic(pair);
	rig_end_destroy(pair.a);
}
END_TEST

START_TEST(memory_that_is_mapped_over_the_arena_gets_its_own_data)
{
	struct rig_pair pair = start_sharing(chips[_i]);
	uint8_t *last = view_arena().start + RING_ARENA_SIZE - getpagesize();
	struct ibv_mr *mr;

	ck_assert_ptr_eq(mmap(last, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 last);
	mr = register_memory(pair, last, PAGE, RIG_ACCESS);
	rig_fill(last, PAGE, 1);
	read_fill(pair, mr->rkey, (uintptr_t)last, PAGE, 1);
	write_fill(pair, mr->rkey, (uintptr_t)last, PAGE, 2);
	rig_check_fill(last, PAGE, 2);
	check_traffic(pair);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rings");

	ADD_ROWS(suite, destroyed_queues_give_their_rings_back, chips);
	ADD_ROWS(suite, strict_shares_nothing, chips);
	ADD_ROWS(suite, queues_work_once_the_arena_is_full, chips);
	ADD_ROWS(suite, fork_child_gets_a_copy, chips);
	test_add(suite, fork_child_makes_queues_of_its_own, 2 * ARRAY_SIZE(chips));
	ADD_TEST(suite, what_the_programs_own_allocator_gets_stays_private);
	ADD_ROWS(suite, memory_that_is_mapped_over_the_arena_gets_its_own_data, chips);
	return suite;
}
