/* The ConnectX models. */
#include <limits.h>

#include "hw/engine/vendors.h"
#include "hw/mlx5/rings.h"

/*
 * From public ibv_devinfo listings and the kernel driver. Of the real capability flags, those for
 * features that are not modelled are left out: path migration, scattering the FCS, end padding.
 */
#define CONNECTX                                                                                   \
	.vendor = "mlx5", .engine = &mlx5_engine, .pci_vendor = 0x15b3, .vendor_id = 0x02c9,       \
	.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |             \
			    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_BAD_PKEY_CNTR |                 \
			    IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CHANGE_PHY_PORT |                \
			    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |                \
			    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC |                       \
			    IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_MANAGED_FLOW_STEERING,             \
	.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,                                \
	.quirks = QUIRK_UNCHECKED_BINDS, .max_mr_size = UINT64_MAX,                                \
	.page_size_cap = 0xfffffffffffff000, .max_qp_wr = 32768, .max_sge = 30, .max_sge_rd = 30,  \
	.max_cq = 1 << 24, .max_cqe = (1 << 22) - 1, .max_mr = 1 << 24, .max_mw = 1 << 24,         \
	.max_ah = INT_MAX, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16, .max_srq = 1 << 23,    \
	.max_srq_wr = 32767, .max_srq_sge = 31, .max_mcast_grp = 1 << 21,                          \
	.max_mcast_qp_attach = 240, .max_total_mcast_qp_attach = 240 << 21, .max_pkeys = 128,      \
	.local_ca_ack_delay = 16, .max_msg_sz = 1 << 30, .gid_tbl_len = 255, .max_send_wqe = 1024, \
	.max_recv_wqe = 512, .max_read_wqe = 512, .first_qpn = 0x100, .page_list = 65536,          \
	.mr_page_sizes = 0xfffff000

/* Each generation keeps what the one before it has on an Ethernet port. */
enum {
	CONNECTX4_FEATURES = FEATURE_UC | FEATURE_UD | FEATURE_XRC | FEATURE_SQD |
			     FEATURE_MULTICAST | FEATURE_RESIZE_CQ | FEATURE_TIMESTAMPS |
			     FEATURE_ODP | FEATURE_WINDOWS | FEATURE_FAST_REG | FEATURE_SG_GAPS |
			     FEATURE_ROCE_V1 | FEATURE_RAW_ETHERNET,
	CONNECTX5_FEATURES = CONNECTX4_FEATURES | FEATURE_DC | FEATURE_CQE_128,
	CONNECTX6_FEATURES = CONNECTX5_FEATURES | FEATURE_RESERVED_QPNS | FEATURE_MODIFY_UDP_PORT,
	CONNECTX6DX_FEATURES =
		CONNECTX6_FEATURES | FEATURE_DC_STREAMS | FEATURE_SCHEDULING | FEATURE_AH_MAPPING,
};

#define DEVICE_MEMORY (128 * KiB)

/* These go more with the firmware's version than with the chip. */
#define LIMITS(log_qps, log_pds) \
	.max_qp = 1 << (log_qps), .max_res_rd_atom = 16 << (log_qps), .max_pd = 1 << (log_pds)

const struct model mlx5_models[] = {
	{
		CONNECTX,
		.name = "connectx4",
		.title = "ConnectX-4",
		.features = CONNECTX4_FEATURES,
		.vendor_part_id = 4115,
		.fw_ver = FW_VERSION(12, 28, 2006),
		.board_id = "MT_2180110032",
		LIMITS(18, 24),
		.hca_core_clock = 156250,
	},
	{
		CONNECTX,
		.name = "connectx5",
		.title = "ConnectX-5",
		.features = CONNECTX5_FEATURES,
		.max_dm_size = DEVICE_MEMORY,
		.vendor_default = true,
		.vendor_part_id = 4119,
		.fw_ver = FW_VERSION(16, 27, 1016),
		.board_id = "MT_0000000080",
		LIMITS(18, 24),
		.hca_core_clock = 156250,
	},
	{
		CONNECTX,
		.name = "connectx6",
		.title = "ConnectX-6",
		.features = CONNECTX6_FEATURES,
		.max_dm_size = DEVICE_MEMORY,
		.vendor_part_id = 4123,
		.fw_ver = FW_VERSION(20, 31, 1014),
		.board_id = "MT_0000000223",
		LIMITS(18, 23),
		.hca_core_clock = 156250,
	},
	{
		CONNECTX,
		.name = "connectx6dx",
		.title = "ConnectX-6 Dx",
		.features = CONNECTX6DX_FEATURES,
		.max_dm_size = DEVICE_MEMORY,
		.vendor_part_id = 4125,
		.fw_ver = FW_VERSION(22, 36, 1010),
		.board_id = "MT_0000000359",
		LIMITS(17, 23),
		.hca_core_clock = 1000000,
	},
	{
		/* No listing shows its limits or its clock, which are taken from the 6 Dx. */
		CONNECTX,
		.name = "connectx7",
		.title = "ConnectX-7",
		.features = CONNECTX6DX_FEATURES,
		.max_dm_size = DEVICE_MEMORY,
		.vendor_part_id = 4129,
		.fw_ver = FW_VERSION(28, 43, 3608),
		.board_id = "MT_0000000838",
		LIMITS(17, 23),
		.hca_core_clock = 1000000,
	},
	{ 0 },
};
