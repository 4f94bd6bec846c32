/* The port as the function sees it: its state, addresses and GID table. */
#include "hw/mlx5/fw/commands.h"
#include "wire/ethernet.h"

/* A MAC takes the last six of the eight bytes of its layout. */
#define MAC_IN_LAYOUT 2
#define ROCE_VERSION_1 0
#define ROCE_VERSION_2 2

/* As on a card: the MAC, with 03:00 in its middle. */
static uint64_t guid_of(const uint8_t mac[ETH_ALEN])
{
	const uint8_t guid[] = { mac[0], mac[1], mac[2], 0x03, 0x00, mac[3], mac[4], mac[5] };

	return field_get_be64(guid, (struct field){ 0 });
}

void fw_port_reset(struct firmware *fw)
{
	struct fw_port *port = &fw->port;
	uint8_t *vport = port->vport;

	port->enabled = true;
	if (fw->slot) {
		link_set_mac(fw->nic->link, port->mac);
		link_set_mtu(fw->nic->link, ETH_DATA_LEN);
	}
	memset(port->description, 0, sizeof(port->description));
	snprintf((char *)port->description, sizeof(port->description), "MT%u %s",
		 fw->nic->model->vendor_part_id, fw->nic->model->title);
	memset(vport, 0, sizeof(port->vport));
	memcpy(IFC_AT(nic_vport_context, vport, permanent_address) + MAC_IN_LAYOUT, port->mac,
	       ETH_ALEN);
	IFC_SET64(nic_vport_context, vport, system_image_guid, guid_of(port->mac));
	IFC_SET64(nic_vport_context, vport, node_guid, guid_of(port->mac));
	IFC_SET64(nic_vport_context, vport, port_guid, guid_of(port->mac));
	IFC_SET(nic_vport_context, vport, mtu, ETH_DATA_LEN + MTU_OVERHEAD);
}

bool fw_port_is_up(const struct firmware *fw)
{
	return fw->port.enabled && !fw->nic->port_down;
}

static int check_own_vport(const struct fw_command *command, bool other, uint32_t number)
{
	return other && number ? fw_not_modelled(command, "vport %u, another function's,", number) :
				 0;
}

int fw_query_vport_state(const struct fw_command *command)
{
	int err = check_own_vport(command, IFC_GET(query_vport_state_in, command->in, other_vport),
				  IFC_GET(query_vport_state_in, command->in, vport_number));

	if (err)
		return err;
	IFC_SET(query_vport_state_out, command->out, admin_state, 1);
	IFC_SET(query_vport_state_out, command->out, state, fw_port_is_up(command->fw));
	return 0;
}

int fw_query_vport(const struct fw_command *command)
{
	uint8_t *context = IFC_AT(query_nic_vport_context_out, command->out, nic_vport_context);
	int err = check_own_vport(command,
				  IFC_GET(query_nic_vport_context_in, command->in, other_vport),
				  IFC_GET(query_nic_vport_context_in, command->in, vport_number));

	if (err)
		return err;
	memcpy(context, command->fw->port.vport, IFC_SIZE(nic_vport_context));
	IFC_SET(nic_vport_context, context, qkey_violation_counter,
		MIN(nic_counter(command->nic, COUNTER_rx_bad_qkey), UINT16_MAX));
	return 0;
}

/*
 * The lists of addresses and the promiscuous modes are requests to the manager of an embedded
 * switch. There is none, so every frame reaches the flow tables, and the lists are not kept.
 */
int fw_modify_vport(const struct fw_command *command)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(modify_nic_vport_field_select, affiliation),
		IFC_FIELD(modify_nic_vport_field_select, disable_uc_local_lb),
		IFC_FIELD(modify_nic_vport_field_select, disable_mc_local_lb),
		IFC_FIELD(modify_nic_vport_field_select, node_guid),
		IFC_FIELD(modify_nic_vport_field_select, port_guid),
		IFC_FIELD(modify_nic_vport_field_select, min_inline),
		IFC_FIELD(modify_nic_vport_field_select, change_event),
		IFC_FIELD(modify_nic_vport_field_select, permanent_address),
		{ 0 },
	};
	static const struct {
		struct field select, field;
	} kept[] = {
		{ IFC_FIELD(modify_nic_vport_field_select, roce_en),
		  IFC_FIELD(nic_vport_context, roce_en) },
		{ IFC_FIELD(modify_nic_vport_field_select, mtu),
		  IFC_FIELD(nic_vport_context, mtu) },
		{ IFC_FIELD(modify_nic_vport_field_select, promisc),
		  IFC_FIELD(nic_vport_context, promisc_uc) },
		{ IFC_FIELD(modify_nic_vport_field_select, promisc),
		  IFC_FIELD(nic_vport_context, promisc_mc) },
		{ IFC_FIELD(modify_nic_vport_field_select, promisc),
		  IFC_FIELD(nic_vport_context, promisc_all) },
	};
	const uint8_t *select = IFC_AT(modify_nic_vport_context_in, command->in, field_select);
	const uint8_t *wanted = IFC_AT(modify_nic_vport_context_in, command->in, nic_vport_context);
	int err = check_own_vport(command,
				  IFC_GET(modify_nic_vport_context_in, command->in, other_vport),
				  IFC_GET(modify_nic_vport_context_in, command->in, vport_number));

	if (!err)
		err = fw_check_unmodelled(command, select, unmodelled);
	if (!err && IFC_GET(modify_nic_vport_field_select, select, addresses_list))
		err = fw_check_list(command,
				    IFC_AT(nic_vport_context, wanted, current_uc_mac_address),
				    IFC_GET(nic_vport_context, wanted, allowed_list_size),
				    IFC_SIZE(mac_address_layout));
	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		if (field_get_be(select, kept[i].select))
			field_set_be(command->fw->port.vport, kept[i].field,
				     field_get_be(wanted, kept[i].field));
	return 0;
}

int fw_set_roce_address(const struct fw_command *command)
{
	const uint8_t *address = IFC_AT(set_roce_address_in, command->in, roce_address);
	uint32_t version = IFC_GET(roce_addr_layout, address, roce_version);
	struct gid_entry entry = {
		.roce_v2 = version == ROCE_VERSION_2,
		.tagged = IFC_GET(roce_addr_layout, address, vlan_valid),
		.vlan_id = IFC_GET(roce_addr_layout, address, vlan_id),
	};

	if (version != ROCE_VERSION_1 && version != ROCE_VERSION_2)
		return refuse(command->why, "roce-version", EINVAL,
			      "roce_version is %u; v1 is %u and v2 is %u", version, ROCE_VERSION_1,
			      ROCE_VERSION_2);
	memcpy(&entry.gid, IFC_AT(roce_addr_layout, address, source_l3_address), sizeof(entry.gid));
	memcpy(entry.mac, IFC_AT(roce_addr_layout, address, source_mac_47_32), ETH_ALEN);
	return nic_set_gid(command->nic,
			   IFC_GET(set_roce_address_in, command->in, roce_address_index), &entry,
			   command->why);
}

/* Only the first entry of the table is ever set. */
int fw_query_roce_address(const struct fw_command *command)
{
	uint32_t index = IFC_GET(query_roce_address_in, command->in, roce_address_index);
	uint8_t *address = IFC_AT(query_roce_address_out, command->out, roce_address);
	const struct nic *nic = command->nic;
	struct gid_entry entry;

	if (index >= nic->model->gid_tbl_len)
		return refuse(command->why, "gid-index-range", EINVAL,
			      "roce_address_index %u is past the table of %u (gid_tbl_len)", index,
			      nic->model->gid_tbl_len);
	if (!nic_gid(nic, index, &entry))
		return 0;
	memcpy(IFC_AT(roce_addr_layout, address, source_l3_address), &entry.gid, sizeof(entry.gid));
	memcpy(IFC_AT(roce_addr_layout, address, source_mac_47_32),
	       mac_is_zero(entry.mac) ? nic->port->mac : entry.mac, ETH_ALEN);
	IFC_SET(roce_addr_layout, address, vlan_valid, entry.tagged);
	IFC_SET(roce_addr_layout, address, vlan_id, entry.vlan_id);
	IFC_SET(roce_addr_layout, address, roce_l3_type, !gid_is_ipv4(&entry.gid));
	IFC_SET(roce_addr_layout, address, roce_version,
		entry.roce_v2 ? ROCE_VERSION_2 : ROCE_VERSION_1);
	return 0;
}

/* A function with one port is in no bond. */
int fw_query_lag(const struct fw_command *command)
{
	IFC_SET(lagc, IFC_AT(query_lag_out, command->out, ctx), lag_state, 0);
	return 0;
}

int fw_query_pkey(const struct fw_command *command)
{
	uint32_t index = IFC_GET(query_hca_vport_pkey_in, command->in, pkey_index);
	size_t needed = IFC_SIZE(query_hca_vport_pkey_out) + IFC_SIZE(pkey);

	if (index >= command->nic->model->max_pkeys)
		return refuse(command->why, "pkey-index", EINVAL,
			      "P_Key index %u is past the table of %u (max_pkeys)", index,
			      command->nic->model->max_pkeys);
	if (command->out_size < needed)
		return refuse(command->why, "command-output-length", EINVAL,
			      "its output has room for %zu bytes, and needs %zu", command->out_size,
			      needed);
	IFC_SET(pkey, IFC_AT(query_hca_vport_pkey_out, command->out, pkey), pkey,
		index ? 0 : PKEY_DEFAULT);
	return 0;
}
