#include "hw/model.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "hw/hns/rings.h"
#include "hw/mlx5/rings.h"

#define FW_VERSION(major, minor, patch) ((uint64_t)(major) << 32 | (minor) << 16 | (patch))

#define COMMON_CAPS \
	(IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN)

/*
 * From public ibv_devinfo listings and the kernel driver. Of the real capability flags, those for
 * features that are not modelled are left out: raw packet offloads, flow steering, path migration.
 */
#define CONNECTX                                                                                   \
	.vendor = "mlx5", .engine = &mlx5_engine, .pci_vendor = 0x15b3, .vendor_id = 0x02c9,       \
	.device_cap_flags = COMMON_CAPS | IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |    \
			    IBV_DEVICE_CHANGE_PHY_PORT | IBV_DEVICE_MEM_WINDOW |                   \
			    IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS |        \
			    IBV_DEVICE_XRC,                                                        \
	.features = FEATURE_UC | FEATURE_UD | FEATURE_XRC | FEATURE_SQD | FEATURE_MULTICAST |      \
		    FEATURE_RESIZE_CQ | FEATURE_TIMESTAMPS | FEATURE_ODP | FEATURE_WINDOWS |       \
		    FEATURE_FAST_REG | FEATURE_SG_GAPS | FEATURE_ROCE_V1,                          \
	.max_mr_size = UINT64_MAX, .page_size_cap = 0xfffffffffffff000, .max_qp = 1 << 18,         \
	.max_qp_wr = 32768, .max_sge = 30, .max_sge_rd = 30, .max_cq = 1 << 24,                    \
	.max_cqe = (1 << 22) - 1, .max_mr = 1 << 24, .max_mw = 1 << 24, .max_pd = 1 << 24,         \
	.max_ah = INT_MAX, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,                        \
	.max_res_rd_atom = 1 << 22, .max_srq = 1 << 23, .max_srq_wr = 32767, .max_srq_sge = 31,    \
	.max_mcast_grp = 1 << 21, .max_mcast_qp_attach = 240,                                      \
	.max_total_mcast_qp_attach = 240 << 21, .max_pkeys = 128, .local_ca_ack_delay = 16,        \
	.max_msg_sz = 1 << 30, .gid_tbl_len = 255, .hca_core_clock = 156250, .max_send_wqe = 1024, \
	.max_recv_wqe = 512, .max_read_wqe = 512, .first_qpn = 0x100, .page_list = 65536,          \
	.mr_page_sizes = 0xfffff000

/* The kernel driver's fallback values: a real chip takes its own from firmware. */
#define HISILICON                                                                                  \
	.vendor = "hns", .engine = &hns_engine, .pci_vendor = 0x19e5, .vendor_id = 0x19e5,         \
	.max_mr_size = UINT64_MAX, .page_size_cap = 0xffff000, .max_qp = 4096, .max_qp_wr = 32768, \
	.max_sge = 64, .max_sge_rd = 64, .max_cq = 1 << 20, .max_cqe = 1 << 22, .max_mr = 1 << 20, \
	.max_mw = 1 << 20, .max_pd = 1 << 24, .max_qp_rd_atom = 128, .max_qp_init_rd_atom = 128,   \
	.max_srq = 1 << 20, .max_srq_wr = 32768, .max_srq_sge = 64, .max_pkeys = 1,                \
	.max_msg_sz = 1U << 31, .gid_tbl_len = 16, .max_send_wqe = 64, .min_ext_sge = 256,         \
	.first_qpn = 8, .page_list = 512, .mr_page_sizes = 0xffff000, .mtt_table_size = 16384,     \
	.fast_reg_align = 128

#define HISILICON_QUIRKS                                                             \
	(QUIRK_CHECKS_WHOLE_RECV | QUIRK_SURVIVES_SHORT_UD | QUIRK_CHECKS_PATH_MTU | \
	 QUIRK_PIN_FAILS_ENOMEM)

const struct model models[] = {
	{
		CONNECTX,
		.name = "connectx4",
		.title = "ConnectX-4",
		.vendor_part_id = 4115,
		.fw_ver = FW_VERSION(12, 28, 2006),
		.board_id = "MT_2180110032",
	},
	{
		CONNECTX,
		.name = "connectx5",
		.title = "ConnectX-5",
		.vendor_default = true,
		.vendor_part_id = 4119,
		.fw_ver = FW_VERSION(16, 27, 1016),
		.board_id = "MT_0000000080",
	},
	{
		CONNECTX,
		.name = "connectx6",
		.title = "ConnectX-6",
		.vendor_part_id = 4123,
		.fw_ver = FW_VERSION(20, 31, 1014),
		.board_id = "MT_0000000223",
	},
	{
		HISILICON,
		.name = "hip08",
		.title = "HIP08",
		.vendor_default = true,
		.vendor_part_id = 0xa222,
		.pci_revision = 0x21,
		.hw_ver = 0x100,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN,
		.features = FEATURE_WINDOWS,
		.quirks = HISILICON_QUIRKS | QUIRK_SPARE_RECV_SGE,
		.max_inline_data = 32,
		.cqe_size = 32,
	},
	{
		HISILICON,
		.name = "hip09",
		.title = "HIP09",
		.vendor_part_id = 0xa228,
		.pci_revision = 0x30,
		.hw_ver = 0x130,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC,
		.features = FEATURE_UD | FEATURE_XRC | FEATURE_WINDOWS | FEATURE_FAST_REG,
		.quirks = HISILICON_QUIRKS,
		.max_ah = INT_MAX,
		.max_inline_data = 1024,
		.cqe_size = 64,
	},
};

const size_t model_count = ARRAY_SIZE(models);

const struct model *model_find(const char *name)
{
	for (const struct model *model = models; model < models + model_count; model++)
		if (!strcmp(model->name, name) ||
		    (model->vendor_default && !strcmp(model->vendor, name)))
			return model;
	return NULL;
}

int model_require(const struct model *model, unsigned int features, const char *what,
		  struct refusal *why)
{
	if ((model->features & features) == features)
		return 0;
	return refuse(why, "model-lacks-feature", EOPNOTSUPP, "%s has no %s", model->title, what);
}

int model_check_mr_size(const struct model *model, uint64_t length, struct refusal *why)
{
	if (length <= model->max_mr_size)
		return 0;
	return refuse(why, "max-mr-size", EINVAL,
		      "the region has %" PRIu64 " bytes; %s allows %" PRIu64 " (max_mr_size)",
		      length, model->title, model->max_mr_size);
}
