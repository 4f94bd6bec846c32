#include "tests/support/topology.h"

struct devices topology_open(const struct topology *topology)
{
	if (topology->to)
		emu_start("--nic %s,name=from --nic %s,name=to", topology->from, topology->to);
	else
		emu_start("--nic %s,name=from", topology->from);
	return (struct devices){ rig_open("from"), rig_open(topology->to ? "to" : "from") };
}

struct rig_config topology_config(const struct topology *topology, enum ibv_qp_type type)
{
	struct rig_config config = rig_defaults(type);

	config.init.cap.max_inline_data = 32;
	config.buf_size = 256 * KiB;
	if (topology->builders)
		config.init.send_ops_flags = rig_send_ops(type);
	return config;
}

struct rig_pair topology_pair(const struct topology *topology, enum ibv_qp_type type)
{
	struct devices devices = topology_open(topology);
	struct rig_config config = topology_config(topology, type);

	return rig_pair(devices.from, devices.to, &config);
}

struct ibv_wc expect_done(struct rig_end *end, enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc =
		rig_expect(opcode & IBV_WC_RECV ? end->recv_cq : end->cq, IBV_WC_SUCCESS);

	ck_assert_int_eq(wc.opcode, opcode);
	ck_assert_uint_eq(wc.qp_num, end->qp->qp_num);
	return wc;
}
