/* Two guests' NICs on the switch: their GID tables decide how packets leave, and which are taken.
 */
#include "hw/port.h"
#include "tests/support/sim.h"
#include "tests/support/test.h"
#include "wire/switch/switch.h"

#define GID_INDEX 5
#define LENGTH (64 * KiB)

struct interface {
	const char *gid;
	bool roce_v2;
	uint16_t vlan_id; /* 0 for none */
};

static const struct {
	struct interface from, to;
	const char *dgid;
	bool arrives;
} paths[] = {
	{ { "192.0.2.1", true, 0 }, { "192.0.2.2", true, 0 }, "192.0.2.2", true },
	{ { "fe80::1", false, 0 }, { "fe80::2", false, 0 }, "fe80::2", true },
	{ { "2001:db8::1", true, 7 }, { "2001:db8::2", true, 7 }, "2001:db8::2", true },
	{ { "192.0.2.1", true, 0 }, { "192.0.2.2", true, 0 }, "192.0.2.3", false },
	{ { "192.0.2.1", false, 0 }, { "192.0.2.2", true, 0 }, "192.0.2.2", false },
	{ { "192.0.2.1", true, 7 }, { "192.0.2.2", true, 8 }, "192.0.2.2", false },
};

static struct sim *new_guest(struct ethernet_switch *sw, const struct interface *interface)
{
	struct sim *sim =
		sim_new(1, &(struct link_config){ .kind = LINK_GUEST, .ethernet_switch = sw });
	struct gid_entry entry = { .roce_v2 = interface->roce_v2,
				   .tagged = interface->vlan_id,
				   .vlan_id = interface->vlan_id };
	struct refusal why;

	ck_assert(gid_parse(interface->gid, &entry.gid));
	ck_assert_msg(!nic_set_gid(sim->nic, GID_INDEX, &entry, &why), "%s", why.text);
	return sim;
}

static void aim(struct sim_qp *from, const char *dgid, const struct sim_qp *to)
{
	struct nic *nic = from->sim->nic;
	struct route *route = &from->qp.attr.route;
	struct refusal why;
	struct gid gid;

	ck_assert(gid_parse(dgid, &gid));
	nic_lock(nic);
	ck_assert_msg(!nic_route(nic, GID_INDEX, &gid, route, &why), "%s", why.text);
	memcpy(route->dmac, to->sim->nic->port->mac, ETH_ALEN);
	from->qp.attr.dest_qpn = to->qp.qpn;
	from->qp.attr.rq_psn = to->qp.attr.sq_psn;
	qp_set_state(&from->qp, IBV_QPS_RTR);
	qp_set_state(&from->qp, IBV_QPS_RTS);
	nic_unlock(nic);
}

static bool step(struct sim *sim)
{
	bool busy;

	nic_lock(sim->nic);
	busy = nic_poll(sim->nic);
	busy |= nic_run(sim->nic);
	nic_unlock(sim->nic);
	return busy;
}

START_TEST(send_arrives_only_at_a_matching_gid)
{
	struct sim_qp *sender, *receiver;
	struct ethernet_switch *sw;
	struct refusal why;
	struct sim *a, *b;

	ck_assert_int_eq(switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, &why), 0);
	a = new_guest(sw, &paths[_i].from);
	b = new_guest(sw, &paths[_i].to);
	sender = sim_qp(a, QP_RC);
	receiver = sim_qp(b, QP_RC);
	aim(sender, paths[_i].dgid, receiver);
	aim(receiver, paths[_i].from.gid, sender);
	memset(a->memory + SIM_GUARD, 0x5a, LENGTH);
	sim_post_recv(receiver, SIM_GUARD, LENGTH);
	sim_post(sender, sim_wr(sender, WR_SEND, SIM_GUARD, LENGTH));
	for (bool busy = true; busy; busy |= step(b))
		busy = step(a);

	ck_assert_uint_eq(sender->sent.cq.producer, paths[_i].arrives);
	ck_assert_int_eq(!memcmp(a->memory + SIM_GUARD, b->memory + SIM_GUARD, LENGTH),
			 paths[_i].arrives);
	ck_assert_uint_eq(b->nic->counters[COUNTER_rx_unknown_gid],
			  paths[_i].arrives ? 0 : a->nic->counters[COUNTER_port_xmit_packets]);
	sim_free(a);
	sim_free(b);
	switch_close(sw);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("guest_port");

	ADD_ROWS(suite, send_arrives_only_at_a_matching_gid, paths);
	return suite;
}
