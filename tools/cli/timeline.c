/*
 * A QP is a thread of its process, and each step is an instant on it. Each work request is also an
 * asynchronous slice, from its WQE to its CQE.
 */
#include "tools/cli/timeline.h"

#include "tools/cli/client.h"

struct timeline {
	FILE *out;
	const char *separator;
	json_int_t next_id;
	/* By process, NIC and number: {"tid", "name", and "send" and "recv", the open slices}. */
	json_t *qps;
};

/* Takes over `event`. */
static void emit(struct timeline *timeline, json_t *event)
{
	fputs(timeline->separator, timeline->out);
	json_dumpf(event, timeline->out, JSON_COMPACT | JSON_REAL_PRECISION(15));
	json_decref(event);
	timeline->separator = ",\n";
}

static json_t *new_event(const char *phase, uint64_t time, uint32_t pid, const json_t *qp)
{
	return json_pack("{ss sf sI sI}", "ph", phase, "ts", (double)time / USEC, "pid",
			 (json_int_t)pid, "tid", json_count(qp, "tid"));
}

/* Takes over both. */
static void emit_with(struct timeline *timeline, json_t *event, json_t *more)
{
	json_object_update(event, more);
	json_decref(more);
	emit(timeline, event);
}

static json_t *find_qp(struct timeline *timeline, const struct trace_record *record,
		       const char *nic)
{
	char key[48];
	json_t *qp;

	snprintf(key, sizeof(key), "%u %u %u", record->pid, record->nic, record->qpn);
	qp = json_object_get(timeline->qps, key);
	if (qp)
		return qp;
	qp = json_pack("{sI so s[] s[]}", "tid", ++timeline->next_id, "name",
		       json_sprintf("%s QP %#x", nic, record->qpn), "send", "recv");
	json_object_set_new(timeline->qps, key, qp);
	emit_with(timeline, new_event("M", 0, record->pid, qp),
		  json_pack("{ss s{sO}}", "name", "thread_name", "args", "name",
			    json_object_get(qp, "name")));
	return qp;
}

static void emit_edge(struct timeline *timeline, const char *phase, uint64_t time,
		      const struct trace_record *record, const json_t *qp, const json_t *slice)
{
	emit_with(timeline, new_event(phase, time, record->pid, qp),
		  json_pack("{ss so sI s{sI}}", "cat", "request", "name",
			    json_sprintf("%s %s", json_string_value(json_object_get(qp, "name")),
					 record->is_recv ? "receive" : "send"),
			    "id", json_count(slice, "id"), "args", "index",
			    json_count(slice, "index")));
}

/* A queue completes in order, so a CQE also ends the unsignalled requests before its own. */
static void follow_request(struct timeline *timeline, const struct trace_record *record,
			   uint64_t time, const json_t *qp)
{
	json_t *open = json_object_get(qp, record->is_recv ? "recv" : "send"), *slice;
	size_t position, done = 0;

	if (record->point == TRACE_WQE) {
		slice = json_pack("{sI sI}", "id", ++timeline->next_id, "index",
				  (json_int_t)record->index);
		emit_edge(timeline, "b", time, record, qp, slice);
		json_array_append_new(open, slice);
		return;
	}
	json_array_foreach(open, position, slice) {
		if (json_count(slice, "index") == record->index) {
			done = position + 1;
			break;
		}
	}
	while (done--) {
		emit_edge(timeline, "e", time, record, qp, json_array_get(open, 0));
		json_array_remove(open, 0);
	}
}

void timeline_add(struct timeline *timeline, const struct trace_record *record, uint64_t time,
		  const char *point, const char *nic, const char *text)
{
	const json_t *qp = find_qp(timeline, record, nic);

	emit_with(timeline, new_event("i", time, record->pid, qp),
		  json_pack("{ss ss ss s{so}}", "cat", "step", "name", point, "s", "t", "args",
			    "text", json_text(text)));
	if (record->point == TRACE_WQE || record->point == TRACE_CQE)
		follow_request(timeline, record, time, qp);
}

void timeline_add_gap(struct timeline *timeline, uint64_t time, uint64_t lost)
{
	const char *key;
	json_t *qp;

	emit_with(timeline, new_event("i", time, 0, NULL),
		  json_pack("{ss ss s{sI}}", "name", "lost", "s", "g", "args", "events",
			    (json_int_t)lost));
	/* Their CQEs may be among the lost, and a later one of the same index is another's. */
	json_object_foreach(timeline->qps, key, qp) {
		json_array_clear(json_object_get(qp, "send"));
		json_array_clear(json_object_get(qp, "recv"));
	}
}

struct timeline *timeline_begin(FILE *out)
{
	struct timeline *timeline = xzalloc(sizeof(*timeline));

	*timeline = (struct timeline){ .out = out, .separator = "\n", .qps = json_object() };
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
	return timeline;
}

void timeline_end(struct timeline *timeline)
{
	fputs("\n]}\n", timeline->out);
	json_decref(timeline->qps);
	free(timeline);
}
