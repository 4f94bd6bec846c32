/* `show` streams its rows, whatever its reader and the objects do meanwhile. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/emu.h"

/* Their rows are far more than sockets and pipes hold. */
#define REGIONS 6000

static struct ibv_mr *regions[REGIONS];
static struct rig_dev *dev;

static struct ibv_mr *add_region(size_t length)
{
	static char data[2 * REGIONS];

	return RIG_NEW(ibv_reg_mr(dev->pd, data, length, 0));
}

/* Each is known by its length. */
static void start(void)
{
	emu_start("--nic hns --nic mlx5");
	dev = rig_open("mlx5_0");
	for (size_t i = 0; i < REGIONS; i++)
		regions[i] = add_region(i + 1);
}

/* Returns once it has begun to print. It stalls until the caller reads on. */
static FILE *start_show(const char *options)
{
	FILE *show =
		RIG_NEW(popen(xasprintf("LD_PRELOAD= rnicemu show mrs %s 2>&1", options), "re"));

	ck_assert_int_ne(ungetc(getc(show), show), EOF);
	return show;
}

static long daemon_number(const char *command)
{
	return atol(emu_shell(NULL, "cd /proc/%d && %s", emu_pid(), command));
}

START_TEST(what_stays_is_listed_once_while_others_come_and_go)
{
	static unsigned int listed[2 * REGIONS + 1];
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	json_t *rows, *row;
	struct rig_pair pair;
	size_t index;
	FILE *show;

	start();
	show = start_show("--json");
	for (size_t i = 1; i < REGIONS; i += 2)
		RIG_OK(ibv_dereg_mr(regions[i]));
	for (size_t i = 1; i <= 500; i++)
		add_region(REGIONS + i);
	config.buf_size = 2 * REGIONS;
	pair = rig_pair(dev, dev, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);

	rows = RIG_NEW(json_loadf(show, 0, NULL));
	ck_assert_int_eq(pclose(show), 0);
	json_array_foreach(rows, index, row)
		listed[json_integer_value(json_object_get(row, "length"))]++;
	for (size_t i = 0; i < REGIONS; i += 2)
		ck_assert_uint_eq(listed[i + 1], 1);
	/* The daemon had not got that far when it went. */
	ck_assert_uint_eq(listed[REGIONS], 0);
}
END_TEST

START_TEST(a_listing_needs_no_memory_for_each_row)
{
	static const char peak[] = "awk '/^VmHWM/ { print $2 }' status";
	long before;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	test_skip("a sanitizer holds freed memory back");
#endif
	start();
	before = daemon_number(peak);
	ck_assert_int_eq(emu_count_lines(emu_command("show mrs"), "mlx5_0 *region"), REGIONS);
	/* As JSON they would take some 18 MiB. */
	ck_assert_int_lt(daemon_number(peak) - before, 1024);
}
END_TEST

START_TEST(a_reader_that_leaves_frees_its_listing)
{
	static const char count[] = "ls fd | wc -l";
	long before;

	start();
	before = daemon_number(count);
	pclose(start_show(""));
	for (struct rig_timer t = rig_timer(rig_patience); daemon_number(count) > before;)
		ck_assert(rig_tick(&t));
}
END_TEST

START_TEST(a_listing_that_is_cut_short_fails)
{
	char line[512] = "";
	bool told = false;
	FILE *show;

	start();
	show = start_show("");
	ck_assert_int_eq(emu_kill(SIGTERM), 0);
	while (fgets(line, sizeof(line), show))
		told = told || strstr(line, "the daemon has gone");
	ck_assert(told);
	ck_assert_int_ne(pclose(show), 0);
}
END_TEST

START_TEST(streamed_json_is_laid_out_like_any_other)
{
	emu_start("--nic mlx5");
	ck_assert_str_eq(emu_command("show mrs --json"), "[]\n");
	dev = rig_open(NULL);
	add_region(1);
	add_region(2);
	ck_assert_str_eq(
		emu_command("show mrs --json"),
		xasprintf("%s\n", json_dumps(emu_json("show mrs --json"), JSON_INDENT(2))));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("listing");

	ADD_TEST(suite, what_stays_is_listed_once_while_others_come_and_go);
	ADD_TEST(suite, a_listing_needs_no_memory_for_each_row);
	ADD_TEST(suite, a_reader_that_leaves_frees_its_listing);
	ADD_TEST(suite, a_listing_that_is_cut_short_fails);
	ADD_TEST(suite, streamed_json_is_laid_out_like_any_other);
	return suite;
}
