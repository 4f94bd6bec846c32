/* show, top and trace, seen from a verbs program that knows what it has done. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/emu.h"

static const char *const models[] = { "mlx5", "hns" };

static struct rig_pair connect_pair(const char *model)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic %s,name=a --nic %s,name=b", model, model);
	config.attr.sq_psn = config.attr.rq_psn = 0x100;
	return rig_pair(rig_open("a"), rig_open("b"), &config);
}

static void write_once(struct rig_end *end, uint32_t length)
{
	rig_post_op(end, IBV_WR_RDMA_WRITE, length);
	rig_expect(end->cq, IBV_WC_SUCCESS);
}

static long long number(const json_t *row, const char *key)
{
	ck_assert_msg(json_is_integer(json_object_get(row, key)), "%s is not a number", key);
	return json_integer_value(json_object_get(row, key));
}

static const char *text(const json_t *row, const char *key)
{
	return json_string_value(json_object_get(row, key)) ?: "(null)";
}

/* Each NIC has one QP and one CQ of ours. */
static json_t *our_row(const char *view, const char *nic)
{
	json_t *rows = emu_json("show %s --json", view), *row;
	size_t index;

	json_array_foreach(rows, index, row)
		if (!strcmp(text(row, "nic"), nic) &&
		    json_integer_value(json_object_get(row, "pid")) == getpid())
			return row;
	rig_fail("show %s has no row of this process on %s", view, nic);
}

static void expect_lines(const char *output, int count, const char *pattern)
{
	ck_assert_msg(emu_count_lines(output, pattern) == count, "not %d of '%s' in:\n%.3000s",
		      count, pattern, output);
}

START_TEST(qps_show_state_psns_and_fill)
{
	struct rig_pair pair = connect_pair(models[_i]);
	json_t *a, *b;

	write_once(pair.a, 3000);
	for (int i = 0; i < 5; i++)
		rig_post_recv(pair.b, i, 0, 64);
	a = our_row("qps", "a");
	b = our_row("qps", "b");
	ck_assert_int_eq(number(a, "qpn"), pair.a->qp->qp_num);
	ck_assert_int_eq(number(a, "dest_qpn"), pair.b->qp->qp_num);
	ck_assert_str_eq(text(a, "state"), "RTS");
	ck_assert_int_eq(number(a, "next_psn"), 0x103);
	ck_assert_int_eq(number(a, "unacked_psn"), 0x103);
	ck_assert_int_eq(number(b, "expected_psn"), 0x103);
	ck_assert_int_eq(number(a, "send_active"), 0);
	ck_assert_int_eq(number(b, "recv_posted"), 5);
	ck_assert(json_is_null(json_object_get(a, "last_error")));
	expect_lines(emu_command("show qps"), 1, "b *RC *RTS * 0x100 * 0x103 * 5/");
}
END_TEST

START_TEST(stuck_qp_says_why)
{
	struct rig_pair pair = connect_pair(models[_i]);
	struct rig_timer timer = rig_timer(rig_patience);

	rig_post_op(pair.a, IBV_WR_SEND, 8);
	while (!strstr(text(our_row("qps", "a"), "waiting"), "RNR"))
		ck_assert(rig_tick(&timer));
	ck_assert_int_eq(number(our_row("qps", "a"), "send_active"), 1);
	expect_lines(emu_command("show qps"), 1, "waiting: *RNR");
}
END_TEST

static void fail_with_bad_lkey(struct rig_end *end)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, 512);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);

	sge.lkey ^= 0x5500;
	rig_post(end, &wr);
	rig_expect(end->cq, IBV_WC_LOC_PROT_ERR);
}

START_TEST(failed_qp_keeps_its_error)
{
	fail_with_bad_lkey(connect_pair(models[_i]).a);
	ck_assert_str_eq(text(our_row("qps", "a"), "state"), "ERR");
	expect_lines(emu_command("show qps"), 1, "last error: *key");
	expect_lines(emu_command("top --count 1 --interval 0.01"), 1, "req_cqe_error 1 (+0)");
}
END_TEST

START_TEST(cqs_show_unread_completions)
{
	struct rig_pair pair = connect_pair(models[_i]);
	struct rig_timer timer = rig_timer(rig_patience);

	for (int i = 0; i < 3; i++)
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	while (number(our_row("cqs", "a"), "completions") < 3)
		ck_assert(rig_tick(&timer));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	ck_assert_int_eq(number(our_row("cqs", "a"), "unread"), 2);
}
END_TEST

START_TEST(counters_are_shown_for_each_nic)
{
	write_once(connect_pair("mlx5").a, 3000);
	ck_assert_int_eq(
		number(json_array_get(emu_json("show counters --json"), 0), "port_xmit_packets"),
		3);
	expect_lines(emu_command("show counters"), 1, "rx_write_requests * 0 * 1");
}
END_TEST

static const struct {
	const char *name, *in_json, *in_table;
} process_names[] = {
	{ "a\"b\\c", "a\"b\\c", "a\"b" },
	{ "a\033[2J\nb", "a\033[2J\nb", "a?[2J?b" },
	{ "caf\xe9", "caf?", "caf?" },
	{ "caf\xc3\xa9", "caf\xc3\xa9", "caf\xc3\xa9" },
};

START_TEST(process_names_stay_text)
{
	const char *table;

	prctl(PR_SET_NAME, process_names[_i].name);
	connect_pair("mlx5");
	ck_assert_str_eq(text(our_row("qps", "a"), "process"), process_names[_i].in_json);
	table = emu_command("show cqs");
	ck_assert_ptr_nonnull(strstr(table, process_names[_i].in_table));
	ck_assert_ptr_null(strchr(table, '\033'));
}
END_TEST

/* Runs `rnicemu ARGUMENTS` in the test's folder, writing to the files out and err. */
static pid_t start_tool(const char *arguments)
{
	pid_t pid = fork();

	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl("/bin/sh", "sh", "-c",
		      xasprintf("cd '%s' && exec rnicemu %s >out 2>err", emu_dir(), arguments),
		      NULL);
		_exit(127);
	}
	return pid;
}

static char *file_text(const char *name)
{
	int status;

	return emu_shell(&status, "cat '%s/%s' 2>/dev/null", emu_dir(), name);
}

static pid_t start_trace(const char *options)
{
	pid_t pid = start_tool(xasprintf("trace %s", options));
	struct rig_timer timer = rig_timer(rig_patience);

	while (!strstr(file_text("err"), "tracing"))
		ck_assert(rig_tick(&timer));
	return pid;
}

/* Returns its output. */
static char *end_trace(pid_t pid)
{
	int status;

	/* Not the other way round: SIGCONT hangs LeakSanitizer, which stops an exiting process. */
	kill(pid, SIGCONT);
	kill(pid, SIGINT);
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	ck_assert_int_eq(status, 0);
	return file_text("out");
}

START_TEST(top_shows_the_rate_of_a_busy_qp)
{
	struct rig_pair pair = connect_pair("mlx5");
	pid_t top = start_tool("top --count 3 --interval 0.2");
	int status;

	while (!waitpid(top, &status, WNOHANG))
		write_once(pair.a, 1024);
	ck_assert_int_eq(status, 0);
	expect_lines(file_text("out"), 3, "NIC *QP *STATE");
	/* Its packets have 1024 bytes each, which ties the two rates together. */
	emu_shell(
		NULL,
		"awk '$1 == \"a\" && $3 == \"RTS\" && $8 > 0 { seen = 1; off = $6 - $8 * 1024 / 1e6;"
		"  if (off < -0.06 || off > 0.06 + $6 / 10) bad = 1 }"
		"  END { exit !seen || bad }' '%s/out'",
		emu_dir());
}
END_TEST

START_TEST(trace_follows_a_request)
{
	static const char *const steps[] = { "doorbell", "wqe", "translate", "tx", "rx", "cqe" };
	struct rig_pair pair = connect_pair(models[_i]);
	pid_t trace = start_trace("--nic a");
	const char *output, *at;

	write_once(pair.a, 2000);
	at = output = end_trace(trace);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		at = strstr(at, xasprintf(" a pid %d QP %#x %s ", getpid(), pair.a->qp->qp_num,
					  steps[i]));
		ck_assert_msg(at, "no %s step in its place in:\n%.3000s", steps[i], output);
	}
	expect_lines(output, 2, " tx ");
	expect_lines(output, !strcmp(models[_i], "mlx5"), "BlueFlame copy");
	expect_lines(output, 0, " b pid ");
}
END_TEST

START_TEST(trace_filters_by_qp_and_process)
{
	struct rig_pair pair = connect_pair("mlx5");
	struct rig_pair other = rig_pair(pair.a->dev, pair.b->dev, &pair.a->config);
	const struct {
		const char *options;
		int completions;
	} filters[] = {
		{ xasprintf("--qp %#x", other.a->qp->qp_num), 1 },
		{ xasprintf("--pid %d", getpid()), 2 },
		{ xasprintf("--pid %d", getppid()), 0 },
	};
	pid_t trace = start_trace(filters[_i].options);

	write_once(pair.a, 8);
	write_once(other.a, 8);
	expect_lines(end_trace(trace), filters[_i].completions, " cqe ");
}
END_TEST

START_TEST(timeline_ends_unsignalled_requests)
{
	struct rig_pair pair = connect_pair(models[_i]);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);
	pid_t trace = start_trace("--chrome -");
	json_t *events, *event, *open = json_object();
	size_t index, ended = 0;

	wr.send_flags = 0;
	rig_post(pair.a, &wr);
	rig_post(pair.a, &wr);
	write_once(pair.a, 8);
	events = json_object_get(json_loads(end_trace(trace), 0, NULL), "traceEvents");
	json_array_foreach(events, index, event) {
		ck_assert_int_eq(number(event, "pid"), getpid());
		if (!strcmp(text(event, "ph"), "b"))
			json_object_set(open, xasprintf("%lld", number(event, "id")), event);
		if (!strcmp(text(event, "ph"), "e"))
			ended += !json_object_del(open, xasprintf("%lld", number(event, "id")));
	}
	ck_assert_uint_eq(ended, 3);
	ck_assert_uint_eq(json_object_size(open), 0);
}
END_TEST

/* 300,000 packets make several times as many events as the daemon keeps for a reader. */
START_TEST(stalled_reader_loses_events_and_stalls_nothing)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev;
	struct rig_pair pair;
	pid_t trace;

	emu_start("--nic mlx5,mtu=256");
	dev = rig_open(NULL);
	config.buf_size = 256000;
	pair = rig_pair(dev, dev, &config);
	trace = start_trace("");
	kill(trace, SIGSTOP);
	for (int i = 0; i < 300; i++)
		write_once(pair.a, config.buf_size);
	ck_assert_int_gt(emu_count_lines(end_trace(trace), " cqe "), 0);
	ck_assert_int_gt(emu_count_lines(file_text("err"), "fell behind and lost * events"), 0);
}
END_TEST

START_TEST(killed_readers_free_their_places)
{
	struct rig_pair pair = connect_pair("mlx5");

	for (int i = 0; i < 20; i++) {
		pid_t trace;

		unlink(xasprintf("%s/err", emu_dir()));
		trace = start_trace("");
		write_once(pair.a, 8);
		kill(trace, SIGKILL);
		waitpid(trace, NULL, 0);
	}
}
END_TEST

START_TEST(trace_runs_a_command)
{
	int status;

	emu_start("--nic hns");
	expect_lines(emu_shell(&status, "rnicemu trace sh -c 'ibv_devices; exit 5'"), 1, "hns_0");
	ck_assert_int_eq(status, 5);
	expect_lines(emu_shell(&status, "rnicemu trace --nic eth0 2>&1"), 1,
		     "no NIC 'eth0', only hns_0");
	ck_assert_int_eq(status, 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("inspect");

	ADD_ROWS(suite, qps_show_state_psns_and_fill, models);
	ADD_ROWS(suite, stuck_qp_says_why, models);
	ADD_ROWS(suite, failed_qp_keeps_its_error, models);
	ADD_ROWS(suite, cqs_show_unread_completions, models);
	ADD_TEST(suite, counters_are_shown_for_each_nic);
	ADD_ROWS(suite, process_names_stay_text, process_names);
	ADD_TEST(suite, top_shows_the_rate_of_a_busy_qp);
	ADD_ROWS(suite, trace_follows_a_request, models);
	test_add(suite, trace_filters_by_qp_and_process, 3);
	ADD_ROWS(suite, timeline_ends_unsignalled_requests, models);
	ADD_TEST(suite, stalled_reader_loses_events_and_stalls_nothing);
	ADD_TEST(suite, killed_readers_free_their_places);
	ADD_TEST(suite, trace_runs_a_command);
	return suite;
}
