/* What `rnicemu show` and `rnicemu top` see of the NICs and their queues. */
#include <unistd.h>

#include "emu/control/control.h"
#include "hw/core/cq.h"
#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/engine/engine.h"

/* Rows come in long runs of one owner, so the last name is kept. */
static const char *process_name(owner_t owner, pid_t pid)
{
	static struct {
		owner_t owner;
		pid_t pid;
		char name[32];
	} last;
	char path[32];
	size_t length;
	FILE *file;

	if (last.owner == owner && last.pid == pid)
		return last.name;
	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	file = fopen(path, "re");
	if (!file)
		return NULL;
	length = fread(last.name, 1, sizeof(last.name), file);
	last.name[length ? length - 1 : 0] = '\0'; /* over the newline */
	fclose(file);
	last.owner = owner;
	last.pid = pid;
	return last.name;
}

json_t *control_add_owner(json_t *row, const struct daemon *daemon, const struct nic *nic,
			  owner_t owner)
{
	pid_t pid = owner ? daemon_owner_pid(daemon, owner) : 0;

	json_object_set_new(row, "nic", json_string(nic->config.name));
	json_object_set_new(row, "pid", pid ? json_integer(pid) : json_null());
	json_object_set_new(row, "process", json_text(pid ? process_name(owner, pid) : NULL));
	return row;
}

static void set_number(json_t *row, const char *key, uint64_t value)
{
	json_object_set_new(row, key, json_integer(value));
}

static void set_text(json_t *row, const char *key, const char *text)
{
	json_object_set_new(row, key, json_text(text));
}

static json_t *nic_row(const struct nic *nic)
{
	json_t *row = json_object();

	set_text(row, "name", nic->config.name);
	set_text(row, "model", nic->model->name);
	set_text(row, "state", nic->dead ? "FATAL" : nic->port_down ? "DOWN" : "ACTIVE");
	set_text(row, "addr", gid_format(&nic->port->addr).text);
	set_number(row, "udp_port", nic->config.link.udp_port ?: ROCE_UDP_PORT);
	set_number(row, "gid_index", nic_default_gid_index(nic));
	set_number(row, "mtu", nic->port->mtu);
	set_number(row, "qps", nic->qps.count);
	set_number(row, "cqs", nic->cqs.count);
	set_number(row, "srqs", nic->srqs.count);
	set_number(row, "seed", nic->config.seed);
	json_object_set_new(row, "strict", json_boolean(nic->config.strict));
	return row;
}

static json_t *counters_row(const struct nic *nic)
{
	json_t *row = json_object();

	set_text(row, "nic", nic->config.name);
	for (unsigned int i = 0; i < COUNTER_COUNT; i++)
		set_number(row, counter_names[i], nic->counters[i]);
	return row;
}

static json_t *row_for_each_nic(struct daemon *daemon, json_t *(*describe)(const struct nic *nic))
{
	json_t *rows = json_array();

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct nic *nic = &daemon->kernel.devices[i]->nic;

		nic_lock(nic);
		json_array_append_new(rows, describe(nic));
		nic_unlock(nic);
	}
	return rows;
}

json_t *control_nics(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return row_for_each_nic(daemon, nic_row);
}

json_t *control_counters(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return row_for_each_nic(daemon, counters_row);
}

static void describe_qp(json_t *row, struct qp *qp)
{
	bool connected = qp->type != IBV_QPT_UD && qp->state >= IBV_QPS_RTR &&
			 !gid_is_zero(&qp->attr.route.dst);
	struct qp_status status;

	qp_get_status(qp, &status);
	set_number(row, "qpn", qp->qpn);
	set_text(row, "type", qp_type_name(qp->type));
	set_text(row, "state", qp_state_name(qp->state));
	set_text(row, "peer", connected ? gid_format(&qp->attr.route.dst).text : NULL);
	json_object_set_new(row, "dest_qpn",
			    connected ? json_integer(qp->attr.dest_qpn) : json_null());
	set_number(row, "next_psn", status.next_psn);
	set_number(row, "unacked_psn", status.unacked_psn);
	set_number(row, "expected_psn", status.expected_psn);
	set_number(row, "send_active", status.send_active);
	set_number(row, "send_posted", status.send_posted);
	set_number(row, "send_depth", status.send_depth);
	set_number(row, "recv_posted", status.recv_posted);
	set_number(row, "recv_depth", status.recv_depth);
	set_number(row, "tx_packets", qp->tx_packets);
	set_number(row, "tx_bytes", qp->tx_bytes);
	set_number(row, "rx_packets", qp->rx_packets);
	set_number(row, "rx_bytes", qp->rx_bytes);
	set_text(row, "waiting", status.waiting);
	set_text(row, "last_error", qp->last_error);
}

static void describe_cq(json_t *row, struct cq *cq)
{
	int unread = cq->nic->engine->cq_unread(cq);

	set_number(row, "cqn", cq->cqn);
	set_text(row, "state", cq->overrun ? "OVERRUN" : "OK");
	set_number(row, "depth", cq->depth);
	json_object_set_new(row, "unread", unread < 0 ? json_null() : json_integer(unread));
	set_number(row, "completions", cq->producer);
	set_number(row, "events", cq->events);
	json_object_set_new(row, "channel", json_boolean(cq->has_channel));
}

/*
 * Only this thread adds and removes queues, so the lock is needed for one row at a time, and
 * traffic goes on between the rows.
 */
json_t *control_qps(struct daemon *daemon, json_t *request, struct refusal *why)
{
	json_t *rows = json_array();

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct nic *nic = &daemon->kernel.devices[i]->nic;
		struct qp *qp;

		ID_TABLE_FOREACH(qp, &nic->qps) {
			json_t *row = control_add_owner(json_object(), daemon, nic, qp->owner);

			nic_lock(nic);
			describe_qp(row, qp);
			nic_unlock(nic);
			json_array_append_new(rows, row);
		}
	}
	return rows;
}

json_t *control_cqs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	json_t *rows = json_array();

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct nic *nic = &daemon->kernel.devices[i]->nic;
		struct cq *cq;

		ID_TABLE_FOREACH(cq, &nic->cqs) {
			json_t *row = control_add_owner(json_object(), daemon, nic, cq->owner);

			nic_lock(nic);
			describe_cq(row, cq);
			nic_unlock(nic);
			json_array_append_new(rows, row);
		}
	}
	return rows;
}
