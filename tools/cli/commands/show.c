/* rnicemu show: one answer of the daemon, as a table or as JSON. */
#include "tools/cli/cli.h"
#include "tools/cli/client.h"
#include "tools/cli/commands/mem.h"
#include "tools/cli/rows.h"
#include "tools/cli/table.h"
#include "util/text.h"

/* The columns are as wide as this many rows need, and those before them. */
#define ROWS_PER_PART 1024

static const struct column nic_columns[] = {
	{ "NAME", "name", CELL_PLAIN },	   { "MODEL", "model", CELL_PLAIN },
	{ "STATE", "state", CELL_PLAIN },  { "ADDRESS", "addr", CELL_PLAIN },
	{ "UDP", "udp_port", CELL_PLAIN }, { "GID-INDEX", "gid_index", CELL_PLAIN },
	{ "MTU", "mtu", CELL_PLAIN },	   { "QPS", "qps", CELL_PLAIN },
	{ "CQS", "cqs", CELL_PLAIN },	   { "SRQS", "srqs", CELL_PLAIN },
	{ "SEED", "seed", CELL_PLAIN },	   { 0 },
};

static const struct column qp_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },
	{ "QP", "qpn", CELL_HEX },
	{ "TYPE", "type", CELL_PLAIN },
	{ "STATE", "state", CELL_PLAIN },
	{ "PID", "pid", CELL_PLAIN },
	{ "PROCESS", "process", CELL_PLAIN },
	{ "PEER", "peer", CELL_PLAIN },
	{ "PEER-QP", "dest_qpn", CELL_HEX },
	{ "SQ-PSN", "next_psn", CELL_HEX },
	{ "UNACKED", "unacked_psn", CELL_HEX },
	{ "RQ-PSN", "expected_psn", CELL_HEX },
	{ "SQ", "sq", CELL_PLAIN },
	{ "UNSIGNALLED", "send_unsignalled", CELL_PLAIN },
	{ "RQ", "rq", CELL_PLAIN },
	{ "waiting", "waiting", CELL_NOTE },
	{ "last error", "last_error", CELL_NOTE },
	{ 0 },
};

static const struct column cq_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },	      { "CQ", "cqn", CELL_HEX },
	{ "STATE", "state", CELL_PLAIN },     { "PID", "pid", CELL_PLAIN },
	{ "PROCESS", "process", CELL_PLAIN }, { "DEPTH", "depth", CELL_PLAIN },
	{ "UNREAD", "unread", CELL_PLAIN },   { "COMPLETIONS", "completions", CELL_PLAIN },
	{ "CHANNEL", "channel", CELL_PLAIN }, { "EVENTS", "events", CELL_PLAIN },
	{ "ARMED", "armed", CELL_PLAIN },     { 0 },
};

static const struct column srq_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },	      { "SRQ", "srqn", CELL_HEX },
	{ "STATE", "state", CELL_PLAIN },     { "PID", "pid", CELL_PLAIN },
	{ "PROCESS", "process", CELL_PLAIN }, { "DEPTH", "depth", CELL_PLAIN },
	{ "POSTED", "posted", CELL_PLAIN },   { "LIMIT", "limit", CELL_PLAIN },
	{ "QPS", "qps", CELL_PLAIN },	      { 0 },
};

static const struct column cm_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },
	{ "ID", "id", CELL_PLAIN },
	{ "STATE", "state", CELL_PLAIN },
	{ "PID", "pid", CELL_PLAIN },
	{ "PROCESS", "process", CELL_PLAIN },
	{ "LOCAL", "local", CELL_PLAIN },
	{ "PEER", "peer", CELL_PLAIN },
	{ "QP", "qpn", CELL_HEX },
	{ "PEER-QP", "dest_qpn", CELL_HEX },
	{ "EVENTS", "events_waiting", CELL_PLAIN },
	{ 0 },
};

static void add_queue_cells(json_t *qp)
{
	json_object_set_new(qp, "sq",
			    json_sprintf("%lld+%lld/%lld", json_count(qp, "send_active"),
					 json_count(qp, "send_posted"),
					 json_count(qp, "send_depth")));
	json_object_set_new(qp, "rq",
			    json_sprintf("%lld/%lld", json_count(qp, "recv_posted"),
					 json_count(qp, "recv_depth")));
}

static void print_nics(json_t *nics)
{
	print_table(stdout, nic_columns, nics);
}

static void print_cm(json_t *ids)
{
	print_table(stdout, cm_columns, ids);
}

static void print_counters(json_t *nics)
{
	print_sideways(stdout, nics, "nic", "COUNTER");
}

static void print_daemon(json_t *daemon)
{
	const char *alerts = json_string_value(json_object_get(daemon, "alerts"));

	printf("pid %lld, version %s, %lld findings of --strict\n", json_count(daemon, "pid"),
	       json_string_value(json_object_get(daemon, "version")),
	       json_count(daemon, "findings"));
	if (alerts) {
		print_text(stdout, alerts, 0);
		putchar('\n');
	}
}

static void print_log(json_t *lines)
{
	size_t index;
	json_t *line;

	json_array_foreach(lines, index, line)
		puts(json_string_value(line));
}

/* Each is the answer to the control command of its name. */
static const struct view {
	const char *name;
	void (*print)(json_t *answer); /* NULL for a listing, whose rows stream */
	const struct column *columns;
	void (*add_cells)(json_t *row); /* that only the table has; may be NULL */
} views[] = {
	{ "nics", .print = print_nics },
	{ "qps", .columns = qp_columns, .add_cells = add_queue_cells },
	{ "cqs", .columns = cq_columns },
	{ "srqs", .columns = srq_columns },
	{ "mrs", .columns = mr_columns },
	{ "cm", .print = print_cm },
	{ "counters", .print = print_counters },
	{ "daemon", .print = print_daemon },
	{ "log", .print = print_log },
};

static void print_listing(const struct view *view, struct rows *rows)
{
	struct table *table = table_new(view->columns);
	json_t *part = json_array();

	for (json_t *row; !ferror(stdout) && (row = rows_next(rows));) {
		if (view->add_cells)
			view->add_cells(row);
		json_array_append_new(part, row);
		if (json_array_size(part) == ROWS_PER_PART) {
			print_table_part(stdout, table, part);
			json_array_clear(part);
		}
	}
	print_table_part(stdout, table, part);
	json_decref(part);
	free(table);
}

static void show_listing(const struct view *view, bool as_json)
{
	struct rows rows = rows_open(view->name);

	if (as_json)
		rows_print_json(&rows);
	else
		print_listing(view, &rows);
}

static void show_answer(const struct view *view, bool as_json)
{
	json_t *answer = call_daemon(json_pack("{ss}", "command", view->name));

	if (as_json)
		print_json(answer);
	else
		view->print(answer);
	json_decref(answer);
}

static const struct view *find_view(const char *name)
{
	char names[128] = "";

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		if (name && !strcmp(views[i].name, name))
			return &views[i];
		text_append(names, sizeof(names), "%s%s", i ? ", " : "", views[i].name);
	}
	if (name)
		usage_error("cannot show '%s', only %s", name, names);
	usage_error("show needs one of %s", names);
}

int show_main(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	const struct view *view;
	bool as_json = false;

	while (next_option(argc, argv, options) != -1)
		as_json = true;
	view = find_view(argv[optind++]);
	no_more_operands(argc, argv);
	if (view->print)
		show_answer(view, as_json);
	else
		show_listing(view, as_json);
	return EXIT_SUCCESS;
}
