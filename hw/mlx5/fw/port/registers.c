/* ACCESS_REG: the registers of the port and of the node. */
#include "hw/mlx5/fw/commands.h"
#include "wire/ethernet.h"

#define HOST_ENDIANNESS_SIZE 16
#define HOST_IS_BIG_ENDIAN 0x80
#define PROTOCOL_ETHERNET (1 << 2)
#define SPEED_100GBASE_CR4 (1U << 20)
#define MIN_ETHERNET_MTU 68

enum {
	ACCESS_WRITE,
	ACCESS_READ,
};

enum {
	STATUS_UP = 1,
	STATUS_DOWN = 2,
};

/* Either may refuse. A write is followed by a read, and `value` holds zeros before that. */
struct port_register {
	const char *name;
	uint16_t id, size;
	bool names_port; /* in its local_port field, which all such have in one place */
	int (*read)(const struct fw_command *command, const uint8_t *request, uint8_t *value);
	int (*write)(const struct fw_command *command, const uint8_t *value);
};

static int read_mtu(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	uint32_t mtu = command->nic->port->ethernet_mtu + MTU_OVERHEAD;

	IFC_SET(pmtu_reg, value, max_mtu, MAX_ETHERNET_MTU + MTU_OVERHEAD);
	IFC_SET(pmtu_reg, value, admin_mtu, mtu);
	IFC_SET(pmtu_reg, value, oper_mtu, mtu);
	return 0;
}

static int write_mtu(const struct fw_command *command, const uint8_t *value)
{
	uint32_t mtu = IFC_GET(pmtu_reg, value, admin_mtu);

	if (mtu < MIN_ETHERNET_MTU + MTU_OVERHEAD || mtu > MAX_ETHERNET_MTU + MTU_OVERHEAD)
		return refuse(command->why, "port-mtu", EINVAL,
			      "an MTU of %u bytes, with headers; the port takes %u to %u", mtu,
			      MIN_ETHERNET_MTU + MTU_OVERHEAD, MAX_ETHERNET_MTU + MTU_OVERHEAD);
	link_set_mtu(command->nic->link, mtu - MTU_OVERHEAD);
	return 0;
}

static int read_speed(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	if (!(IFC_GET(ptys_reg, request, proto_mask) & PROTOCOL_ETHERNET))
		return fw_not_modelled(command, "a port that is not Ethernet");
	IFC_SET(ptys_reg, value, proto_mask, PROTOCOL_ETHERNET);
	IFC_SET(ptys_reg, value, eth_proto_capability, SPEED_100GBASE_CR4);
	IFC_SET(ptys_reg, value, eth_proto_admin, SPEED_100GBASE_CR4);
	IFC_SET(ptys_reg, value, eth_proto_oper, command->nic->port_down ? 0 : SPEED_100GBASE_CR4);
	return 0;
}

static int write_speed(const struct fw_command *command, const uint8_t *value)
{
	if (IFC_GET(ptys_reg, value, eth_proto_admin) != SPEED_100GBASE_CR4)
		return fw_not_modelled(command, "any speed but 100GBASE-CR4");
	return 0;
}

static int read_status(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	const struct firmware *fw = command->fw;

	IFC_SET(paos_reg, value, admin_status, fw->port.enabled ? STATUS_UP : STATUS_DOWN);
	IFC_SET(paos_reg, value, oper_status, fw_port_is_up(fw) ? STATUS_UP : STATUS_DOWN);
	return 0;
}

static int write_status(const struct fw_command *command, const uint8_t *value)
{
	struct firmware *fw = command->fw;
	uint32_t status = IFC_GET(paos_reg, value, admin_status);
	bool was_up = fw_port_is_up(fw);

	if (!IFC_GET(paos_reg, value, ase))
		return 0;
	if (status != STATUS_UP && status != STATUS_DOWN)
		return fw_not_modelled(command, "admin_status = %u", status);
	fw->port.enabled = status == STATUS_UP;
	if (fw_port_is_up(fw) != was_up)
		fw_announce_port(fw);
	return 0;
}

static int read_pause(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	IFC_SET(pfcc_reg, value, pptx, 0);
	IFC_SET(pfcc_reg, value, pprx, 0);
	return 0;
}

static int write_pause(const struct fw_command *command, const uint8_t *value)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(pfcc_reg, pptx),
		IFC_FIELD(pfcc_reg, pprx),
		IFC_FIELD(pfcc_reg, pfctx),
		IFC_FIELD(pfcc_reg, pfcrx),
		{ 0 },
	};

	return fw_check_unmodelled(command, value, unmodelled);
}

static int read_counters(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	uint32_t group = IFC_GET(ppcnt_reg, request, grp);

	if (IFC_GET(ppcnt_reg, request, clr))
		return fw_not_modelled(command, "clearing the port's counters");
	IFC_SET(ppcnt_reg, value, grp, group);
	return fw_read_port_counters(command->fw, group, IFC_AT(ppcnt_reg, value, counter_set),
				     command->why);
}

static int read_description(const struct fw_command *command, const uint8_t *request,
			    uint8_t *value)
{
	memcpy(value, command->fw->port.description, NODE_DESCRIPTION_SIZE);
	return 0;
}

static int write_description(const struct fw_command *command, const uint8_t *value)
{
	memcpy(command->fw->port.description, value, NODE_DESCRIPTION_SIZE);
	return 0;
}

static int read_endianness(const struct fw_command *command, const uint8_t *request, uint8_t *value)
{
	value[0] = BYTE_ORDER == BIG_ENDIAN ? HOST_IS_BIG_ENDIAN : 0;
	return 0;
}

/* Atomics work in the byte order of this machine. */
static int write_endianness(const struct fw_command *command, const uint8_t *value)
{
	bool big = value[0] & HOST_IS_BIG_ENDIAN;

	if (big != (BYTE_ORDER == BIG_ENDIAN))
		return fw_not_modelled(command, "a guest of the other byte order");
	return 0;
}

static const struct port_register registers[] = {
	{ "PMTU", 0x5003, IFC_SIZE(pmtu_reg), true, read_mtu, write_mtu },
	{ "PTYS", 0x5004, IFC_SIZE(ptys_reg), true, read_speed, write_speed },
	{ "PAOS", 0x5006, IFC_SIZE(paos_reg), true, read_status, write_status },
	{ "PFCC", 0x5007, IFC_SIZE(pfcc_reg), true, read_pause, write_pause },
	{ "PPCNT", 0x5008, IFC_SIZE(ppcnt_reg), true, read_counters, NULL },
	{ "NODE_DESC", 0x6001, NODE_DESCRIPTION_SIZE, false, read_description, write_description },
	{ "HOST_ENDIANNESS", 0x7004, HOST_ENDIANNESS_SIZE, false, read_endianness,
	  write_endianness },
};

static int access_register(const struct fw_command *command, const struct port_register *reg)
{
	const uint8_t *request = IFC_AT(access_register_in, command->in, register_data);
	uint8_t *value = IFC_AT(access_register_out, command->out, register_data);
	int err = 0;

	if (command->in_size - IFC_SIZE(access_register_in) < reg->size)
		return refuse(command->why, "command-input-length", EINVAL,
			      "the input is too short for its %u bytes", reg->size);
	if (command->out_size - IFC_SIZE(access_register_out) < reg->size)
		return refuse(command->why, "command-output-length", EINVAL,
			      "the output is too short for its %u bytes", reg->size);
	if (reg->names_port) {
		uint32_t port = IFC_GET(paos_reg, request, local_port);

		/* Port 0 is the function's own. */
		if (port > PORT_NUMBER)
			return refuse(command->why, "no-such-port", EINVAL,
				      "there is no port %u; the only one is %u", port, PORT_NUMBER);
		IFC_SET(paos_reg, value, local_port, PORT_NUMBER);
	}
	if (command->op_mod == ACCESS_WRITE)
		err = reg->write ? reg->write(command, request) :
				   fw_not_modelled(command, "writing it");
	return err ? err : reg->read(command, request, value);
}

int fw_access_register(const struct fw_command *command)
{
	uint32_t id = IFC_GET(access_register_in, command->in, register_id);

	if (command->op_mod > ACCESS_READ)
		return fw_refuse_op_mod(command);
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++) {
		if (registers[i].id != id)
			continue;
		if (access_register(command, &registers[i]))
			return refusal_prefix(command->why, "register %s: ", registers[i].name);
		return 0;
	}
	return fw_not_modelled(command, "register %#x", id);
}
