#include "hw/transport/transport.h"

#include "hw/core/qp.h"
#include "hw/transport/connected.h"
#include "hw/transport/datagram.h"
#include "hw/transport/dc.h"

/* The operations of each service (IBA 9.4). NOPs and key operations send nothing. */
enum {
	LOCAL_OPERATIONS = 1 << WR_NOP | 1 << WR_KEY,
	UD_OPERATIONS = 1 << WR_NOP | 1 << WR_SEND | 1 << WR_SEND_IMM,
	UC_OPERATIONS = LOCAL_OPERATIONS | UD_OPERATIONS | 1 << WR_WRITE | 1 << WR_WRITE_IMM,
	RC_OPERATIONS = UC_OPERATIONS | 1 << WR_SEND_INV | 1 << WR_READ | 1 << WR_CMP_SWAP |
			1 << WR_FETCH_ADD,
};

const struct transport transports[QP_TYPES] = {
	[QP_RC] = {
		.name = "RC",
		.service = SERVICE_RC,
		.operations = RC_OPERATIONS,
		.send_error_state = IBV_QPS_ERR,
		.has_receive_queue = true,
		.reliable = true,
		.receive = rc_receive,
	},
	[QP_UC] = {
		.name = "UC",
		.feature = FEATURE_UC,
		.feature_name = "UC QPs",
		.service = SERVICE_UC,
		.operations = UC_OPERATIONS,
		.send_error_state = IBV_QPS_SQE,
		.has_receive_queue = true,
		.receive = uc_receive,
	},
	[QP_UD] = {
		.name = "UD",
		.feature = FEATURE_UD,
		.feature_name = "UD QPs for applications",
		.service = SERVICE_UD,
		.operations = UD_OPERATIONS,
		.send_error_state = IBV_QPS_SQE,
		.has_receive_queue = true,
		.datagram = true,
		.receive = ud_receive,
	},
	[QP_XRC_INITIATOR] = {
		.name = "XRC send",
		.feature = FEATURE_XRC,
		.feature_name = "XRC",
		.service = SERVICE_XRC,
		.operations = RC_OPERATIONS,
		.send_error_state = IBV_QPS_ERR,
		.reliable = true,
		.receive = rc_receive,
	},
	[QP_XRC_TARGET] = {
		.name = "XRC receive",
		.feature = FEATURE_XRC,
		.feature_name = "XRC",
		.service = SERVICE_XRC,
		.reliable = true,
		.receive = rc_receive,
	},
	[QP_GSI] = {
		.name = "GSI",
		.service = SERVICE_UD,
		.operations = UD_OPERATIONS,
		.send_error_state = IBV_QPS_SQE,
		.has_receive_queue = true,
		.datagram = true,
		.receive = ud_receive,
	},
	[QP_LOCAL] = {
		.name = "local",
		.operations = LOCAL_OPERATIONS,
		.send_error_state = IBV_QPS_ERR,
	},
	[QP_DC_INITIATOR] = {
		.name = "DC initiator",
		.feature = FEATURE_DC,
		.feature_name = "DC over RoCE",
		.service = SERVICE_DC,
		.operations = RC_OPERATIONS,
		.send_error_state = IBV_QPS_ERR,
		.reliable = true,
		.dynamic = true,
		.create = dci_create,
		.stop = dci_stop,
		.receive = dci_receive,
	},
	[QP_DC_TARGET] = {
		.name = "DC target",
		.feature = FEATURE_DC,
		.feature_name = "DC over RoCE",
		.service = SERVICE_DC,
		.has_receive_queue = true,
		.dynamic = true,
		.create = dct_create,
		.stop = dct_stop,
		.responder_for = dct_responder_for,
		.receive = rc_receive,
	},
	[QP_DC_RESPONDER] = {
		.name = "DC target",
		.service = SERVICE_DC,
		.reliable = true,
	},
};

const char *qp_type_name(enum qp_type type)
{
	return (unsigned int)type < QP_TYPES ? transports[type].name : "unknown";
}
