/* What a device says of itself and its port. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "hw/port.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"
#include "verbs/host/sysfs.h"

enum {
	WIDTH_4X = 2,
	SPEED_EDR = 32,
	PHYS_DISABLED = 3,
	PHYS_LINK_UP = 5
};

static void describe_device(const struct command *cmd, struct ib_uverbs_query_device_resp *resp)
{
	const struct model *model = advertised_model(nic_config(cmd->dev->nic));

	*resp = (struct ib_uverbs_query_device_resp){
		.fw_ver = model->fw_ver,
		.node_guid = htobe64(cmd->dev->guid),
		.sys_image_guid = htobe64(cmd->dev->guid),
		.max_mr_size = model->max_mr_size,
		.page_size_cap = model->page_size_cap,
		.vendor_id = model->vendor_id,
		.vendor_part_id = model->vendor_part_id,
		.hw_ver = model->hw_ver,
		.max_qp = model->max_qp,
		.max_qp_wr = model->max_qp_wr,
		.device_cap_flags = model->device_cap_flags,
		.max_sge = model->max_sge,
		.max_sge_rd = model->max_sge_rd,
		.max_cq = model->max_cq,
		.max_cqe = model->max_cqe,
		.max_mr = model->max_mr,
		.max_pd = model->max_pd,
		.max_qp_rd_atom = model->max_qp_rd_atom,
		.max_res_rd_atom = model->max_res_rd_atom,
		.max_qp_init_rd_atom = model->max_qp_init_rd_atom,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = model->max_mw,
		.max_mcast_grp = model->max_mcast_grp,
		.max_mcast_qp_attach = model->max_mcast_qp_attach,
		.max_total_mcast_qp_attach = model->max_total_mcast_qp_attach,
		.max_ah = model->max_ah,
		.max_srq = model->max_srq,
		.max_srq_wr = model->max_srq_wr,
		.max_srq_sge = model->max_srq_sge,
		.max_pkeys = model->max_pkeys,
		.local_ca_ack_delay = model->local_ca_ack_delay,
		.phys_port_cnt = 1,
	};
}

int cmd_query_device(struct command *cmd)
{
	describe_device(cmd, cmd->core.out);
	return 0;
}

int cmd_query_device_ex(struct command *cmd)
{
	const uint32_t odp_all = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
				 IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				 IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
	const struct ib_uverbs_ex_query_device *req = cmd->core.in;
	struct ib_uverbs_ex_query_device_resp *resp = cmd->core.out;
	const struct model *model = cmd->model;

	if (req->comp_mask || req->reserved)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	describe_device(cmd, &resp->base);
	resp->response_length = response_length(cmd, sizeof(*resp));
	resp->device_cap_flags_ex = model->device_cap_flags;
	if (model->features & FEATURE_ODP) {
		resp->odp_caps.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
		resp->odp_caps.per_transport_caps.rc_odp_caps = odp_all;
		resp->odp_caps.per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
		resp->xrc_odp_caps = odp_all & ~IBV_ODP_SUPPORT_RECV;
	}
	if (model->features & FEATURE_TIMESTAMPS) {
		resp->timestamp_mask = INT64_MAX;
		resp->hca_core_clock = model->hca_core_clock;
	}
	return cmd->dev->driver->query_device ? cmd->dev->driver->query_device(cmd) : 0;
}

int cmd_query_port(struct command *cmd)
{
	const struct ib_uverbs_query_port *req = cmd->core.in;
	struct ib_uverbs_query_port_resp *resp = cmd->core.out;
	const struct nic *nic = cmd->dev->nic;
	bool down = nic_query(nic).port_down;

	*resp = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = cmd->model->port_cap_flags,
		.max_msg_sz = advertised_model(nic_config(nic))->max_msg_sz,
		.bad_pkey_cntr = nic_counter(nic, COUNTER_rx_bad_pkey),
		.qkey_viol_cntr = nic_counter(nic, COUNTER_rx_bad_qkey),
		.gid_tbl_len = cmd->model->gid_tbl_len,
		.pkey_tbl_len = 1,
		.state = down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = ilog2(cmd->dev->port->mtu / mtu_bytes(0)),
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = down ? PHYS_DISABLED : PHYS_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = IB_UVERBS_QPF_GRH_REQUIRED,
	};
	return check_port(cmd, req->port_num);
}

/* Older headers lack the speed. */
struct port_response {
	struct ib_uverbs_query_port_resp base;
	uint16_t port_cap_flags2, active_speed_ex;
	uint32_t reserved;
};

static int query_port(struct command *cmd)
{
	uint64_t port = attr_value(cmd, UVERBS_ATTR_QUERY_PORT_PORT_NUM);
	struct ib_uverbs_query_port req = { .port_num = MIN(port, UINT8_MAX) };
	struct port_response resp = { 0 };
	int err = RUN_WRITE_FORM(cmd, cmd_query_port, req, resp.base);

	resp.active_speed_ex = resp.base.active_speed;
	return err ? err : attr_write(cmd, UVERBS_ATTR_QUERY_PORT_RESP, &resp, sizeof(resp));
}

static bool describe_gid(const struct device *dev, uint32_t index, struct ib_uverbs_gid_entry *out)
{
	struct gid_entry entry;

	if (!nic_gid(dev->nic, index, &entry))
		return false;
	*out = (struct ib_uverbs_gid_entry){
		.gid_index = index,
		.port_num = 1,
		.gid_type = entry.roce_v2 ? IB_UVERBS_GID_TYPE_ROCE_V2 : IB_UVERBS_GID_TYPE_ROCE_V1,
		.netdev_ifindex = sysfs_ifindex(dev),
	};
	memcpy(out->gid, &entry.gid, sizeof(entry.gid));
	return true;
}

static int query_gid_entry(struct command *cmd)
{
	struct ib_uverbs_gid_entry entry;
	uint64_t port = attr_value(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
	uint64_t index = attr_value(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
	uint32_t flags;

	if (attr_flags(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0, &flags) ||
	    check_port(cmd, MIN(port, UINT32_MAX)))
		return -EINVAL;
	if (index >= cmd->model->gid_tbl_len)
		return refuse(&cmd->why, "gid-index-range", EINVAL,
			      "GID index %u is past the table of %u (gid_tbl_len)", (uint32_t)index,
			      cmd->model->gid_tbl_len);
	if (!describe_gid(cmd->dev, index, &entry))
		return -ENODATA;
	return attr_write(cmd, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry, sizeof(entry));
}

static int query_gid_table(struct command *cmd)
{
	size_t room = attr_length(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	uint64_t size = attr_value(cmd, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE), count = 0;
	uint8_t table[UDATA_MAX] = { 0 };
	struct ib_uverbs_gid_entry entry;
	uint32_t flags;
	int err;

	if (attr_flags(cmd, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0, &flags))
		return -EINVAL;
	if (!size || !room || room % size)
		return refuse(&cmd->why, "gid-table-size", EINVAL,
			      "%zu bytes are no whole number of entries of %llu", room,
			      (unsigned long long)size);
	for (uint32_t index = 0; index < cmd->model->gid_tbl_len; index++) {
		if (!describe_gid(cmd->dev, index, &entry))
			continue;
		if (size > MIN(room, sizeof(table)) / (count + 1))
			return refuse(&cmd->why, "gid-table-too-long", EINVAL,
				      "the table has more than the %u entries asked for",
				      (uint32_t)count);
		memcpy(table + count++ * size, &entry, MIN(size, sizeof(entry)));
	}
	err = attr_write(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, table, count * size);
	return err ? err :
		     attr_write(cmd, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count,
				sizeof(count));
}

const struct method query_methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, "ibv_query_port", query_port,
	  ATTRS(ATTR_CONST(UVERBS_ATTR_QUERY_PORT_PORT_NUM, MANDATORY),
		ATTR_STRUCT(ATTR_OUTPUT, UVERBS_ATTR_QUERY_PORT_RESP,
			    offsetof(struct port_response, reserved), struct port_response,
			    MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, "ibv_query_gid", query_gid_entry,
	  ATTRS(ATTR_CONST(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, MANDATORY),
		ATTR_CONST(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, MANDATORY),
		ATTR_STRUCT(ATTR_OUTPUT, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
			    sizeof(struct ib_uverbs_gid_entry), struct ib_uverbs_gid_entry,
			    MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, "ibv_query_gid_table",
	  query_gid_table,
	  ATTRS(ATTR_CONST(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, OPTIONAL),
		ATTR_OUT_BUFFER(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, 0, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, uint64_t, MANDATORY)),
	  0 },
	{ 0 },
};
