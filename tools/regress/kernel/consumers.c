/* The consumers' cases: each sets up a target and an initiator, does its I/O, and removes both. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/pages.h"
#include "tools/regress/kernel/system.h"

#define COUNTERS PORT_FOLDER "/hw_counters"
/* The packets that carry a consumer's data, whichever way it goes. */
#define DATA_PACKETS "opcode=write:read_response"
/* Well inside an exchange_bulk(), which has about a thousand of them each way. */
#define MID_TRANSFER DATA_PACKETS ",nth=300"

static const struct consumer *const consumers[] = { &nvme_consumer, &srp_consumer, &iser_consumer,
						    &nfs_consumer };

static void connect_both(const struct kernel_case *test, struct disk *disk)
{
	test->consumer->start_target(&test->settings);
	disk_open(disk, test->consumer->connect(&test->settings));
}

static void disconnect_both(const struct kernel_case *test, struct disk *disk)
{
	close(disk->fd);
	test->consumer->disconnect();
	if (test->consumer->stop_target)
		test->consumer->stop_target();
}

static void require_module(const char *name)
{
	if (!is_module(name))
		skip_case("%s is built in, so it cannot be loaded again", name);
}

static void set_up(const struct kernel_case *test, struct disk *disk)
{
	const struct settings *settings = &test->settings;
	const char *program = test->consumer->program;

	if (program && !await_process(start_command(text_of("command -v %s >/dev/null", program))))
		skip_case("%s is not installed", program);
	load_modules(test->consumer->modules);
	if (exists(CONFIGFS))
		mount_once("configfs", CONFIGFS);
	if (settings->module) {
		require_module(settings->module);
		unload_modules(settings->module);
		run_command(text_of("exec modprobe %s %s", settings->module, settings->parameters));
	}
	disk_create(disk);
	connect_both(test, disk);
}

static void tear_down(const struct kernel_case *test, struct disk *disk)
{
	disconnect_both(test, disk);
	disk_check_untouched(disk);
	unload_modules(test->settings.module);
}

/*
 * Flushes are left out, as the last case's QPs may still be draining. The kernel reads all the
 * counters at once and keeps them for `lifespan` milliseconds, which makes these four consistent.
 */
static uint64_t failed_completions(void)
{
	write_text(COUNTERS "/lifespan", "0");
	read_number(COUNTERS "/req_cqe_error");
	write_text(COUNTERS "/lifespan", "10000");
	return read_number(COUNTERS "/req_cqe_error") + read_number(COUNTERS "/resp_cqe_error") -
	       read_number(COUNTERS "/req_cqe_flush_error") -
	       read_number(COUNTERS "/resp_cqe_flush_error");
}

static uint64_t bytes_sent(void)
{
	return read_number(PORT_FOLDER "/counters/port_xmit_data") * sizeof(uint32_t);
}

/* A consumer hides most errors by connecting again and retrying, but the NIC's counters do not. */
static void work_without_errors(struct disk *disk, void (*work)(struct disk *))
{
	uint64_t errors = failed_completions(), sent = bytes_sent();

	disk->bytes_moved = 0;
	work(disk);
	errors = failed_completions() - errors;
	sent = bytes_sent() - sent;
	if (errors)
		rig_fail("the data is right, but %" PRIu64 " work requests failed on the way",
			 errors);
	if (sent < disk->bytes_moved)
		rig_fail("only %" PRIu64 " of %" PRIu64 " bytes went through the NIC", sent,
			 disk->bytes_moved);
}

static void run_sweep(const struct kernel_case *test)
{
	struct disk disk;

	set_up(test, &disk);
	work_without_errors(&disk, test->work);
	tear_down(test, &disk);
}

/* A case can be skipped only while it has nothing to undo. */
static void run_huge_page_sweep(const struct kernel_case *test)
{
	reserve_huge_pages();
	run_sweep(test);
}

/* RC repairs all of these by itself, so the consumer must see no error. */
static void run_lossy_link(const struct kernel_case *test)
{
	struct disk disk;

	set_up(test, &disk);
	set_fault("drop=0.2%");
	set_fault("corrupt=0.1%");
	set_fault("duplicate=0.5%");
	set_fault("reorder=0.2%");
	work_without_errors(&disk, exchange_bulk);
	clear_faults();
	tear_down(test, &disk);
}

/* The rule hits once during writes, and once during reads. No request may fail. */
static void run_interruption(const struct kernel_case *test)
{
	struct disk disk;

	set_up(test, &disk);
	for (int on_reads = 0; on_reads <= 1; on_reads++) {
		disk.fault = test->detail;
		disk.fault_on_reads = on_reads;
		exchange_bulk(&disk);
		clear_faults();
	}
	exchange_bulk(&disk);
	tear_down(test, &disk);
}

/* `meanwhile` takes the device away or waits for that, and brings it back. */
static void lose_device(const struct kernel_case *test, struct disk *disk, void (*meanwhile)(void))
{
	pid_t administrator;

	/* The driver waits for its users to let go, and makes thousands of keys again. */
	rig_patience *= 3;
	administrator = CHECKED(fork());
	if (!administrator) {
		close(disk->fd);
		meanwhile();
		_exit(EXIT_SUCCESS);
	}
	disk->fault = test->detail;
	disk->may_fail = true;
	exchange_bulk(disk);
	if (!await_process(administrator))
		rig_fail("the device did not come back");
	clear_faults();
	disk->may_fail = false;
	if (!test->consumer->outlives_device) {
		disconnect_both(test, disk);
		connect_both(test, disk);
	}
	exchange_bulk(disk);
	tear_down(test, disk);
}

static uint64_t interface_before;

static void await_reset(void)
{
	uint64_t index;

	WAIT_FOR((index = interface_index()) && index != interface_before,
		 "the driver to reset the device");
	restore_network();
}

static void run_reset(const struct kernel_case *test)
{
	struct disk disk;

	set_up(test, &disk);
	interface_before = interface_index();
	lose_device(test, &disk, await_reset);
}

static uint64_t sent_before;

static void reload_driver(void)
{
	WAIT_FOR(bytes_sent() > sent_before + 64 * KiB, "the I/O to start");
	unload_modules("mlx5_ib mlx5_core");
	load_modules("mlx5_ib");
	restore_network();
}

static void run_driver_unload(const struct kernel_case *test)
{
	struct disk disk;

	require_module("mlx5_core");
	set_up(test, &disk);
	sent_before = bytes_sent();
	lose_device(test, &disk, reload_driver);
}

static void run_unload(const struct kernel_case *test)
{
	struct disk disk;

	set_up(test, &disk);
	exchange_bulk(&disk);
	disconnect_both(test, &disk);
	if (test->consumer->stop_server)
		test->consumer->stop_server();
	unload_modules(test->consumer->rdma_modules);
	load_modules(test->consumer->modules);
	connect_both(test, &disk);
	exchange_bulk(&disk);
	tear_down(test, &disk);
}

static struct kernel_case *add(const struct consumer *consumer,
			       void (*run)(const struct kernel_case *), const char *name)
{
	struct kernel_case *test = add_case(run, "%s/%s", consumer->name, name);

	test->consumer = consumer;
	return test;
}

static struct kernel_case *add_sweep(const struct consumer *consumer, const char *name,
				     void (*work)(struct disk *))
{
	struct kernel_case *test = add(consumer, run_sweep, name);

	test->work = work;
	return test;
}

static void add_fault(const struct consumer *consumer, void (*run)(const struct kernel_case *),
		      const char *name, const char *rule)
{
	struct kernel_case *test = add(consumer, run, name);

	test->detail = rule;
	test->settings.may_lose_connection = true;
}

static void add_cases_of(const struct consumer *consumer)
{
	add_sweep(consumer, "sizes", sweep_sizes);
	add_sweep(consumer, "unaligned", sweep_unaligned);
	add_sweep(consumer, "gaps", sweep_gaps);
	add(consumer, run_huge_page_sweep, "pages/huge")->work = sweep_huge_pages;
	add_sweep(consumer, "pages/fragmented", sweep_fragments);
	add_sweep(consumer, "depth/least", sweep_depth)->settings.depth = consumer->least_depth;
	add_sweep(consumer, "depth/most", sweep_depth)->settings.depth = consumer->most_depth;
	if (consumer == &nfs_consumer)
		add_sweep(consumer, "metadata", sweep_nfs_metadata);
	for (const struct mode *mode = consumer->modes; mode->name; mode++)
		add_sweep(consumer, text_of("mode/%s", mode->name), sweep_sample)->settings =
			mode->settings;
	add(consumer, run_lossy_link, "fault/lossy-link");
	add_fault(consumer, run_interruption, "fault/port-flap",
		  "port=down,for=300ms," MID_TRANSFER);
	add_fault(consumer, run_interruption, "fault/qp-error", "fatal=qp," MID_TRANSFER);
	add_fault(consumer, run_reset, "fault/reset", "fatal=device," MID_TRANSFER);
	add(consumer, run_unload, "unload/consumer");
	/* A slow link keeps the I/O going until the driver goes. */
	add_fault(consumer, run_driver_unload, "unload/driver", "rate=2Mbit,for=3s");
}

/* Each row needs a boot of its own, which all the consumers share. */
static const struct {
	const char *name, *nic_keys, *kernel_words;
} limits[] = {
	{ "page-list", "page_list=32", NULL },
	/* ib_srpt accepts every login with four READs each way, whatever the NIC allows. */
	{ "queues", "max_qp_rd_atom=4,max_qp_init_rd_atom=4,max_qp_wr=8192", NULL },
	{ "force-mr", "page_list=64", "ib_core.force_mr=1" },
};

void add_consumer_cases(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(consumers); i++)
		add_cases_of(consumers[i]);
	for (size_t row = 0; row < ARRAY_SIZE(limits); row++) {
		for (size_t i = 0; i < ARRAY_SIZE(consumers); i++) {
			struct kernel_case *test = add_sweep(
				consumers[i], text_of("limits/%s", limits[row].name), sweep_sample);

			test->settings.depth = MAX(consumers[i]->least_depth, 4);
			test->nic_keys = limits[row].nic_keys;
			test->kernel_words = limits[row].kernel_words;
		}
	}
}
