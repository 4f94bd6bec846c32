/* The suite's program: lists the cases, or runs one. See tools/regress/protocol.h. */
#include "tools/regress/cases/suite.h"

#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/regress/cases/vendor/vendor.h"
#include "tools/regress/protocol.h"
#include "util/parse.h"

#define PRINT_TAGGED(tag, format)       \
	do {                            \
		va_list args;           \
                                        \
		va_start(args, format); \
		fputs(tag, stdout);     \
		vprintf(format, args);  \
		putchar('\n');          \
		va_end(args);           \
	} while (0)

const struct variant variants[] = {
	{ "rc/post", IBV_QPT_RC, POST_SEND },
	{ "rc/wr", IBV_QPT_RC, WR_SINGLE },
	{ "rc/wr-list", IBV_QPT_RC, WR_LIST },
	{ "uc/post", IBV_QPT_UC, POST_SEND },
	{ "uc/wr", IBV_QPT_UC, WR_SINGLE },
	{ "uc/wr-list", IBV_QPT_UC, WR_LIST },
	{ "ud/post", IBV_QPT_UD, POST_SEND },
	{ "ud/wr", IBV_QPT_UD, WR_SINGLE },
	{ "ud/wr-list", IBV_QPT_UD, WR_LIST },
	{ "xrc/post", IBV_QPT_XRC_SEND, POST_SEND },
	{ "xrc/wr", IBV_QPT_XRC_SEND, WR_SINGLE },
	{ "xrc/wr-list", IBV_QPT_XRC_SEND, WR_LIST },
	{},
};

static struct test_case *cases;
static size_t case_count;

/* Read by ASan, if it is loaded. Cases leave their own memory to the end of the process. */
const char *__asan_default_options(void); /* NOLINT: the name is ASan's */
const char *__asan_default_options(void)  /* NOLINT */
{
	return "detect_leaks=0";
}

/* A coverage build writes its counts in exit(), which only one thread may call. */
static _Noreturn void end_case(int status)
{
	static atomic_flag ending = ATOMIC_FLAG_INIT;

	while (atomic_flag_test_and_set(&ending))
		pause();
	exit(status);
}

void rig_fail(const char *format, ...)
{
	PRINT_TAGGED(TAG_FAILED, format);
	end_case(EXIT_FAILURE);
}

void suite_skip(const char *format, ...)
{
	PRINT_TAGGED(TAG_SKIPPED, format);
	end_case(EXIT_SUCCESS);
}

static void stop_waiting(int signal)
{
	rig_futile = "the work that is awaited has no doorbell";
}

void suite_observe(const char *format, ...)
{
	PRINT_TAGGED(TAG_OBSERVED, format);
}

void suite_progress(void)
{
	alarm(2 * rig_patience / SEC);
}

static struct test_case *append(struct test_case test)
{
	if (is_pow2(case_count + 1))
		cases = xreallocarray(cases, 2 * (case_count + 1), sizeof(*cases));
	cases[case_count] = test;
	return &cases[case_count++];
}

struct test_case *suite_add(void (*run)(struct rig_dev *, const struct test_case *),
			    const struct variant *variant, const char *name, ...)
{
	struct test_case test = { .run = run,
				  .setup = setup_defaults(variant->type, variant->interface) };
	char text[128];
	va_list args;

	va_start(args, name);
	vsnprintf(text, sizeof(text), name, args);
	va_end(args);
	test.name = xasprintf("%s", text);
	return append(test);
}

static const struct test_case *find_case(const char *name)
{
	for (size_t i = 0; i < case_count; i++)
		if (!strcmp(cases[i].name, name))
			return &cases[i];
	rig_fail("there is no case %s", name);
}

struct test_case *suite_copy(const char *prefix, const char *name)
{
	struct test_case test = *find_case(name);

	test.name = xasprintf("%s/%s", prefix, name);
	return append(test);
}

static int print_library(struct dl_phdr_info *info, size_t size, void *unused)
{
	const char *name = basename(info->dlpi_name);

	if (strstr(name, "libibverbs.so") || strstr(name, "-rdmav"))
		printf(TAG_LIBRARY "%s\n", info->dlpi_name);
	return 0;
}

static void list_cases(const char *device)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	uint32_t vendor_id;

	dl_iterate_phdr(print_library, NULL);
	while (devices && *devices && device && strcmp(ibv_get_device_name(*devices), device) != 0)
		devices++;
	if (!devices || !*devices)
		suite_skip("libibverbs does not list the device");
	vendor_id = rig_open(device)->attr.vendor_id;
	for (const struct test_case *test = cases; test < cases + case_count; test++)
		if (!test->vendor_id || test->vendor_id == vendor_id)
			printf(TAG_CASE "%s %s\n", test->name, test->nic_keys ?: "");
}

static void run_case(const char *device, const struct test_case *test)
{
	struct ibv_device *found;
	struct rig_dev *dev;
	uint64_t mark;

	for (size_t i = 0; i < ARRAY_SIZE(test->environment) && test->environment[i]; i++)
		putenv(xasprintf("%s", test->environment[i]));
	/* A provider that reads fresh or freed heap memory then finds no zeros there. */
	mallopt(M_PERTURB, 0x5a);
	found = rig_find(device);
	watch_libraries();
	dev = rig_adopt(RIG_NEW(ibv_open_device(found)));
	mark = heap_mark();
	test->run(dev, test);
	expect_no_error_event(dev);
	RIG_OK(ibv_dealloc_pd(dev->pd));
	RIG_OK(ibv_close_device(dev->context));
	locks_expect_released();
	if (test->checks_leaks)
		heap_expect_freed(mark, "once the device is closed");
}

int main(int argc, char **argv)
{
	bool listing = argc == 4 && !strcmp(argv[1], "list");
	bool running = argc == 5 && !strcmp(argv[1], "run");
	const char *device;
	uint64_t seconds;

	if (!(listing || running) || !parse_number(argv[3], &seconds)) {
		fputs(SUITE_PROGRAM " is run by `rnicemu regress`\n", stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	device = *argv[2] ? argv[2] : NULL;
	rig_patience = seconds * SEC;
	signal(SIGNAL_NEVER_RUNG, stop_waiting);
	flow_progress = suite_progress;
	suite_progress();

	add_object_cases();
	add_ring_cases();
	add_size_cases();
	add_refusal_cases();
	add_completion_cases();
	add_srq_cases();
	add_window_cases();
	add_teardown_cases();
	add_lifetime_cases();
	add_attribute_cases();
	add_thread_cases();
	add_error_cases();
	add_limit_cases();
	add_argument_cases();
	add_polling_cases();
	add_region_cases();
	add_mlx5_queue_cases();
	add_mlx5_key_cases();
	add_mlx5_context_cases();
	add_mlx5_dc_cases();
	add_mlx5_memory_cases();
	add_hns_cases();
	add_variant_cases();
	if (listing)
		list_cases(device);
	else
		run_case(device, find_case(argv[4]));
	end_case(EXIT_SUCCESS);
}
