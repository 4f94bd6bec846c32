/* rnicemu top: rates and errors, from the differences between two looks at the daemon. */
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/cli/client.h"
#include "tools/cli/rows.h"
#include "tools/cli/table.h"

#define CLEAR_SCREEN "\033[H\033[J"

struct sample {
	uint64_t time;
	json_t *nics;
	json_t *qps; /* by NIC, number and pid */
};

static const struct column nic_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },
	{ "TX-MB/s", "tx_mb", CELL_PLAIN },
	{ "RX-MB/s", "rx_mb", CELL_PLAIN },
	{ "TX-PKT/s", "tx_rate", CELL_PLAIN },
	{ "RX-PKT/s", "rx_rate", CELL_PLAIN },
	{ "errors", "errors", CELL_NOTE },
	{ 0 },
};

static const struct column qp_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },
	{ "QP", "qpn", CELL_HEX },
	{ "STATE", "state", CELL_PLAIN },
	{ "PID", "pid", CELL_PLAIN },
	{ "PROCESS", "process", CELL_PLAIN },
	{ "TX-MB/s", "tx_mb", CELL_PLAIN },
	{ "RX-MB/s", "rx_mb", CELL_PLAIN },
	{ "TX-PKT/s", "tx_rate", CELL_PLAIN },
	{ "RX-PKT/s", "rx_rate", CELL_PLAIN },
	{ "waiting", "waiting", CELL_NOTE },
	{ "last error", "last_error", CELL_NOTE },
	{ 0 },
};

static const struct {
	const char *key, *nic_counter, *qp_counter;
	bool megabytes;
} rates[] = {
	{ "tx_mb", "port_xmit_data", "tx_bytes", true },
	{ "rx_mb", "port_rcv_data", "rx_bytes", true },
	{ "tx_rate", "port_xmit_packets", "tx_packets", false },
	{ "rx_rate", "port_rcv_packets", "rx_packets", false },
};

static struct sample take_sample(void)
{
	struct sample sample = {
		.time = monotonic_now(),
		.nics = call_daemon(json_pack("{ss}", "command", "counters")),
		.qps = json_object(),
	};
	struct rows rows = rows_open("qps");

	for (json_t *qp; (qp = rows_next(&rows));) {
		char key[128];

		snprintf(key, sizeof(key), "%s %lld %lld",
			 json_string_value(json_object_get(qp, "nic")), json_count(qp, "qpn"),
			 json_count(qp, "pid"));
		json_object_set_new(sample.qps, key, qp);
	}
	return sample;
}

static void free_sample(struct sample *sample)
{
	json_decref(sample->nics);
	json_decref(sample->qps);
}

/* A QP's counts start again if its number has been reused. */
static long long growth(const json_t *now, const json_t *before, const char *key)
{
	long long count = json_count(now, key), old = json_count(before, key);

	return count >= old ? count - old : count;
}

static void add_rates(json_t *row, const json_t *before, bool is_qp, double seconds)
{
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		double rate =
			growth(row, before, is_qp ? rates[i].qp_counter : rates[i].nic_counter) /
			seconds;

		json_object_set_new(row, rates[i].key,
				    rates[i].megabytes ? json_real(rate / 1e6) :
							 json_integer(rate));
	}
}

static bool counts_trouble(enum counter counter)
{
	switch (counter) {
	case COUNTER_port_xmit_packets:
	case COUNTER_port_rcv_packets:
	case COUNTER_port_xmit_data:
	case COUNTER_port_rcv_data:
	case COUNTER_multicast_xmit_packets:
	case COUNTER_multicast_rcv_packets:
	case COUNTER_rx_write_requests:
	case COUNTER_rx_read_requests:
	case COUNTER_rx_atomic_requests:
		return false;
	default:
		return true;
	}
}

static void add_errors(json_t *nic, const json_t *before)
{
	for (enum counter i = 0; i < COUNTER_COUNT; i++) {
		const char *name = counter_names[i];
		const char *others = json_string_value(json_object_get(nic, "errors"));

		if (counts_trouble(i) && json_count(nic, name))
			json_object_set_new(nic, "errors",
					    json_sprintf("%s%s%s %lld (+%lld)", others ?: "",
							 others ? "\n        " : "", name,
							 json_count(nic, name),
							 growth(nic, before, name)));
	}
}

/* A QP with an error comes first, and then the busiest. */
static int compare_qps(const void *left, const void *right)
{
	const json_t *qps[] = { *(json_t *const *)left, *(json_t *const *)right };
	long long failed[2], rate[2];

	for (int i = 0; i < 2; i++) {
		failed[i] = json_is_string(json_object_get(qps[i], "last_error"));
		rate[i] = json_count(qps[i], "tx_rate") + json_count(qps[i], "rx_rate");
	}
	if (failed[0] != failed[1])
		return failed[1] - failed[0];
	return (rate[1] > rate[0]) - (rate[1] < rate[0]);
}

static void print_frame(FILE *out, const struct sample *now, const struct sample *before)
{
	double seconds = (double)(now->time - before->time) / SEC;
	json_t **sorted = xzalloc((json_object_size(now->qps) + 1) * sizeof(*sorted));
	json_t *qps = json_array(), *row;
	size_t index, count = 0;
	const char *key;

	json_array_foreach(now->nics, index, row) {
		add_rates(row, json_array_get(before->nics, index), false, seconds);
		add_errors(row, json_array_get(before->nics, index));
	}
	json_object_foreach(now->qps, key, row) {
		add_rates(row, json_object_get(before->qps, key), true, seconds);
		sorted[count++] = row;
	}
	qsort(sorted, count, sizeof(*sorted), compare_qps);
	for (size_t i = 0; i < count; i++)
		json_array_append(qps, sorted[i]);

	print_table(out, nic_columns, now->nics);
	putc('\n', out);
	print_table(out, qp_columns, qps);
	json_decref(qps);
	free(sorted);
}

/* On a terminal a frame replaces the last one, and is cut to the window. */
static void show_frame(const struct sample *now, const struct sample *before)
{
	struct winsize window;
	char *text, *rest;
	size_t size;
	FILE *frame;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) || !window.ws_row) {
		print_frame(stdout, now, before);
		putchar('\n');
		return;
	}
	frame = open_memstream(&text, &size);
	print_frame(frame, now, before);
	fclose(frame);
	fputs(CLEAR_SCREEN, stdout);
	rest = text;
	for (int line = 1; line < window.ws_row && rest && *rest; line++)
		printf("%.*s\n", window.ws_col, strsep(&rest, "\n"));
	free(text);
}

static uint64_t parse_interval(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= 0.01 && seconds <= 3600))
		usage_error("--interval is '%s', but must be from 0.01 to 3600 seconds", text);
	return seconds * SEC;
}

int top_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ 0 },
	};
	uint64_t interval = SEC, frames = UINT64_MAX;
	struct sample before;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'i')
			interval = parse_interval(optarg);
		else
			frames = number_option("--count", optarg, UINT64_MAX);
	}
	no_more_operands(argc, argv);
	before = take_sample();
	while (frames--) {
		struct sample now;

		nanosleep(&(struct timespec){ interval / SEC, interval % SEC }, NULL);
		now = take_sample();
		show_frame(&now, &before);
		free_sample(&before);
		before = now;
		if (fflush(stdout))
			break;
	}
	free_sample(&before);
	return EXIT_SUCCESS;
}
