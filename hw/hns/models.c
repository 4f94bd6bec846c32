/* The HiSilicon models. */
#include <limits.h>

#include "hw/engine/vendors.h"
#include "hw/hns/rings.h"

/*
 * A real chip takes its limits from firmware. The counts of objects and of CQEs are from
 * HiSilicon's description of the driver, and the rest are the driver's fallback values.
 */
#define HISILICON                                                                               \
	.vendor = "hns", .engine = &hns_engine, .pci_vendor = 0x19e5, .vendor_id = 0x19e5,      \
	.max_mr_size = UINT64_MAX, .page_size_cap = 0xffff000, .max_qp = 1 << 20,               \
	.max_qp_wr = 32768, .max_sge = 64, .max_sge_rd = 64, .max_cq = 1 << 20,                 \
	.max_cqe = 1 << 23, .max_mr = 1 << 20, .max_pd = 1 << 24, .max_qp_rd_atom = 128,        \
	.max_qp_init_rd_atom = 128, .max_srq = 1 << 20, .max_srq_wr = 32768, .max_srq_sge = 64, \
	.max_pkeys = 1, .max_msg_sz = 1U << 31, .gid_tbl_len = 16, .max_send_wqe = 64,          \
	.min_ext_sge = 256, .max_ah = INT_MAX, .page_list = 512, .mr_page_sizes = 0xffff000,    \
	.mtt_table_size = 16384, .fast_reg_align = 128,                                         \
	.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_REINIT_SUP | IBV_PORT_VENDOR_CLASS_SUP |   \
			  IBV_PORT_BOOT_MGMT_SUP

#define HISILICON_QUIRKS                                                             \
	(QUIRK_CHECKS_WHOLE_RECV | QUIRK_SURVIVES_SHORT_UD | QUIRK_CHECKS_PATH_MTU | \
	 QUIRK_PIN_FAILS_ENOMEM)

const struct model hns_models[] = {
	{
		HISILICON,
		.name = "hip08",
		.title = "HIP08",
		.vendor_default = true,
		.vendor_part_id = 0xa222,
		.pci_revision = 0x21,
		.hw_ver = 0x100,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN,
		.features = FEATURE_WINDOWS | FEATURE_ROCE_V1,
		.quirks = HISILICON_QUIRKS | QUIRK_SPARE_RECV_SGE | QUIRK_SHORT_ACK_TIMEOUT |
			  QUIRK_FIXED_RNR_TIMER,
		.first_qpn = 8,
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
		.fw_ver = FW_VERSION(0, 778, 2068),
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC,
		.features = FEATURE_UD | FEATURE_XRC | FEATURE_WINDOWS | FEATURE_FAST_REG |
			    FEATURE_EXT_INLINE | FEATURE_ROCE_V1,
		.quirks = HISILICON_QUIRKS,
		.first_qpn = 2,
		.max_inline_data = 1024,
		.cqe_size = 64,
	},
	{ 0 },
};
