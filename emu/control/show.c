/* What `rnicemu show` and `rnicemu top` see of the NICs and their queues. */
#include <unistd.h>

#include "emu/control/listing.h"
#include "emu/machine.h"
#include "hw/port.h"
#include "hw/queues.h"
#include "verbs/cm/inspect.h"

/* Rows come in long runs of one owner, so the last name is kept. */
static const char *process_name(const struct process *process)
{
	static struct {
		owner_t owner;
		char name[32];
	} last;
	size_t length;
	FILE *file;

	if (last.owner == process->id)
		return last.name;
	file = process_open_proc(process, "comm");
	if (!file)
		return NULL;
	length = fread(last.name, 1, sizeof(last.name), file);
	last.name[length ? length - 1 : 0] = '\0'; /* over the newline */
	fclose(file);
	last.owner = process->id;
	return last.name;
}

json_t *control_add_owner(json_t *row, const struct daemon *daemon, const struct nic *nic,
			  owner_t owner)
{
	const struct process *process = daemon_process(daemon, owner);

	json_object_set_new(row, "nic", json_text(nic ? nic_config(nic)->name : NULL));
	json_object_set_new(row, "pid",
			    process ? json_integer(process_shown_pid(process)) : json_null());
	json_object_set_new(row, "process", json_text(process ? process_name(process) : NULL));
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

static const char *state_name(const struct nic_status *status)
{
	if (status->removed)
		return "REMOVED";
	if (status->dead)
		return "FATAL";
	return status->port_down ? "DOWN" : "ACTIVE";
}

static json_t *nic_row(const struct machine *machine)
{
	const struct nic *nic = machine->nic;
	struct nic_status status = nic_query(nic);
	struct gid_entry own = { .gid = link_info(machine->link)->addr };
	/* A guest sets its own. */
	bool has_address = !gid_is_zero(&own.gid) || nic_gid(nic, nic_default_gid_index(nic), &own);
	json_t *row = json_object();

	set_text(row, "name", nic_config(nic)->name);
	set_text(row, "model", nic_config(nic)->model.name);
	set_text(row, "state", state_name(&status));
	set_text(row, "addr", has_address ? gid_format(&own.gid).text : NULL);
	set_text(row, "pci", machine->config.pci_socket[0] ? machine->config.pci_socket : NULL);
	set_number(row, "udp_port", machine->config.link.udp_port ?: ROCE_UDP_PORT);
	set_number(row, "gid_index", nic_default_gid_index(nic));
	set_number(row, "mtu", link_info(machine->link)->mtu);
	set_number(row, "qps", status.qps);
	set_number(row, "cqs", status.cqs);
	set_number(row, "srqs", status.srqs);
	set_number(row, "seed", nic_config(nic)->seed);
	json_object_set_new(row, "strict", json_boolean(nic_config(nic)->strict));
	return row;
}

static json_t *counters_row(const struct machine *machine)
{
	const struct nic *nic = machine->nic;
	json_t *row = json_object();

	set_text(row, "nic", nic_config(nic)->name);
	for (unsigned int i = 0; i < COUNTER_COUNT; i++)
		set_number(row, counter_names[i], nic_counter(nic, i));
	return row;
}

static json_t *row_for_each_nic(struct daemon *daemon,
				json_t *(*describe)(const struct machine *machine))
{
	json_t *rows = json_array();

	for (unsigned int i = 0; i < daemon->machine_count; i++) {
		struct nic *nic = daemon->machines[i]->nic;

		nic_lock(nic);
		json_array_append_new(rows, describe(daemon->machines[i]));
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

static owner_t describe_qp(json_t *row, const struct machine *machine, uint32_t qpn)
{
	struct nic *nic = machine->nic;
	struct qp_progress progress;
	struct qp_status qp;
	bool connected;

	nic_query_qp(nic, qpn, &qp, NULL);
	nic_inspect_qp(nic, qpn, &progress, NULL);
	connected = qp.type != QP_UD && qp.state >= IBV_QPS_RTR && !gid_is_zero(&qp.attr.route.dst);
	set_number(row, "qpn", qpn);
	set_text(row, "type", qp_type_name(qp.type));
	set_text(row, "state", qp_state_name(qp.state));
	set_text(row, "peer", connected ? gid_format(&qp.attr.route.dst).text : NULL);
	json_object_set_new(row, "dest_qpn",
			    connected ? json_integer(qp.attr.dest_qpn) : json_null());
	set_number(row, "next_psn", qp.next_psn);
	set_number(row, "unacked_psn", qp.unacked_psn);
	set_number(row, "expected_psn", qp.expected_psn);
	set_number(row, "send_active", progress.send_active);
	set_number(row, "send_unsignalled", progress.send_unsignalled);
	set_number(row, "send_posted", progress.send_posted);
	set_number(row, "send_depth", progress.send_depth);
	set_number(row, "recv_posted", progress.recv_posted);
	set_number(row, "recv_depth", progress.recv_depth);
	set_number(row, "tx_packets", qp.tx_packets);
	set_number(row, "tx_bytes", qp.tx_bytes);
	set_number(row, "rx_packets", qp.rx_packets);
	set_number(row, "rx_bytes", qp.rx_bytes);
	set_text(row, "waiting", progress.waiting);
	set_text(row, "last_error", qp.last_error.name ? qp.last_error.text : NULL);
	return qp.owner;
}

static owner_t describe_cq(json_t *row, const struct machine *machine, uint32_t cqn)
{
	struct cq_status cq;

	nic_query_cq(machine->nic, cqn, &cq, NULL);
	set_number(row, "cqn", cqn);
	set_text(row, "state", cq.failed ? "OVERRUN" : "OK");
	set_number(row, "depth", cq.depth);
	json_object_set_new(row, "unread", cq.unread < 0 ? json_null() : json_integer(cq.unread));
	set_number(row, "completions", cq.completions);
	set_number(row, "events", cq.events);
	json_object_set_new(row, "channel", json_boolean(cq.raises_events));
	json_object_set_new(row, "armed", json_boolean(cq.armed));
	return cq.owner;
}

static owner_t describe_srq(json_t *row, const struct machine *machine, uint32_t srqn)
{
	struct srq_status srq;
	struct refusal why;
	int posted = nic_count_srq_receives(machine->nic, srqn, &why);

	nic_query_srq(machine->nic, srqn, &srq, NULL);
	set_number(row, "srqn", srqn);
	set_text(row, "state", srq.failed ? "ERR" : "OK");
	set_number(row, "depth", srq.depth);
	json_object_set_new(row, "posted", posted < 0 ? json_null() : json_integer(posted));
	set_number(row, "limit", srq.limit);
	set_number(row, "qps", srq.qps);
	return srq.owner;
}

int control_qps(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return listing_start(daemon, NIC_QP, describe_qp, why);
}

int control_cqs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return listing_start(daemon, NIC_CQ, describe_cq, why);
}

int control_srqs(struct daemon *daemon, json_t *request, struct refusal *why)
{
	return listing_start(daemon, NIC_SRQ, describe_srq, why);
}

static void set_known_number(json_t *row, const char *key, uint32_t value)
{
	json_object_set_new(row, key, value ? json_integer(value) : json_null());
}

/* There are few enough ids for one answer. */
json_t *control_cm(struct daemon *daemon, json_t *request, struct refusal *why)
{
	json_t *rows = json_array();

	for (struct cm_status id = { 0 }; cm_next_status(daemon->kernel.cm, id.handle, &id);
	     id.handle++) {
		json_t *row = json_object();

		set_number(row, "id", id.handle);
		set_text(row, "state", id.state);
		set_text(row, "local", id.local.text[0] ? id.local.text : NULL);
		set_text(row, "peer", id.peer.text[0] ? id.peer.text : NULL);
		set_known_number(row, "qpn", id.qpn);
		set_known_number(row, "dest_qpn", id.dest_qpn);
		set_number(row, "events_waiting", id.events_waiting);
		json_array_append_new(
			rows,
			control_add_owner(row, daemon, id.dev ? id.dev->nic : NULL, id.owner));
	}
	return rows;
}
