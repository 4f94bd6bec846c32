/* NIC models. One row holds every limit, and the same row is advertised, enforced and quoted. */
#pragma once

#include "util/refusal.h"

struct engine;

/* A queue's number has 24 bits, in every descriptor and on the wire. */
#define QUEUE_NUMBERS (1U << 24)
/* How many QPs, and how many CQs, a driver may make past the model's limit. */
#define RESERVED_QUEUES 8

#define FW_VERSION(major, minor, patch) ((uint64_t)(major) << 32 | (minor) << 16 | (patch))

enum model_feature {
	FEATURE_UC = 1 << 0,
	FEATURE_UD = 1 << 1,
	FEATURE_XRC = 1 << 2,
	FEATURE_SQD = 1 << 3,
	FEATURE_MULTICAST = 1 << 4,
	FEATURE_RESIZE_CQ = 1 << 5,
	FEATURE_TIMESTAMPS = 1 << 6,
	FEATURE_ODP = 1 << 7,
	FEATURE_WINDOWS = 1 << 8,
	FEATURE_FAST_REG = 1 << 9,
	FEATURE_SG_GAPS = 1 << 10,
	FEATURE_ROCE_V1 = 1 << 11,    /* the GID table lists each address twice */
	FEATURE_EXT_INLINE = 1 << 12, /* inline data may go in the extended SGE ring */
	FEATURE_RAW_ETHERNET = 1 << 13,
	FEATURE_DC = 1 << 14,
	FEATURE_DC_STREAMS = 1 << 15,
	FEATURE_CQE_128 = 1 << 16,	 /* long CQEs can be padded or compressed */
	FEATURE_RESERVED_QPNS = 1 << 17, /* numbers that no QP has, for rdma_cm with DC */
	FEATURE_MODIFY_UDP_PORT = 1 << 18,
	FEATURE_SCHEDULING = 1 << 19, /* of QPs, by a tree of shapers */
	FEATURE_AH_MAPPING = 1 << 20,
};

/* Where chips answer the same mistake differently. */
enum model_quirk {
	/* A receive fails if any of its SGEs is out of bounds, even past the end of the message. */
	QUIRK_CHECKS_WHOLE_RECV = 1 << 0,
	/* A UD receive that is too short ends with a general error, and the QP stays usable. */
	QUIRK_SURVIVES_SHORT_UD = 1 << 1,
	/* The driver refuses a path MTU above the port's active MTU. */
	QUIRK_CHECKS_PATH_MTU = 1 << 2,
	/* Each receive WQE has one more SGE than was asked for. */
	QUIRK_SPARE_RECV_SGE = 1 << 3,
	/* The driver reports every failure to pin memory as ENOMEM. */
	QUIRK_PIN_FAILS_ENOMEM = 1 << 4,
	/* The chip cannot count the longest ACK timeouts, and the driver ignores them. */
	QUIRK_SHORT_ACK_TIMEOUT = 1 << 5,
	/* The driver ignores min_rnr_timer, and always sets the shortest. */
	QUIRK_FIXED_RNR_TIMER = 1 << 6,
	/* A bind does not look at its region's range and rights. Accesses through the window do. */
	QUIRK_UNCHECKED_BINDS = 1 << 7,
};

struct model {
	const char *name;   /* as typed after --nic */
	const char *title;  /* as quoted in refusals */
	const char *vendor; /* names the kernel driver */
	const struct engine *engine;
	bool vendor_default;  /* the vendor's name alone selects it */
	const char *board_id; /* NULL where the driver has none */
	uint16_t pci_vendor;
	uint8_t pci_revision;
	uint32_t vendor_id, vendor_part_id, hw_ver;
	uint64_t fw_ver;
	uint64_t device_cap_flags;
	uint32_t port_cap_flags;
	unsigned int features, quirks;

	/* Limits, under their ibv_devinfo names. */
	uint64_t max_mr_size, page_size_cap;
	uint32_t max_qp, max_qp_wr, max_sge, max_sge_rd;
	uint32_t max_cq, max_cqe, max_mr, max_mw, max_pd, max_ah;
	uint32_t max_qp_rd_atom, max_qp_init_rd_atom, max_res_rd_atom;
	uint32_t max_srq, max_srq_wr, max_srq_sge;
	uint32_t max_mcast_grp, max_mcast_qp_attach, max_total_mcast_qp_attach;
	uint32_t max_pkeys, local_ca_ack_delay;
	uint32_t max_msg_sz, gid_tbl_len;
	uint32_t hca_core_clock; /* kHz */
	uint32_t max_dm_size;

	/* Limits that ibv_devinfo does not show. */
	uint32_t max_send_wqe, max_recv_wqe, max_read_wqe; /* bytes */
	bool enforces_max_sge;	  /* even where the real chip takes whatever fits a WQE */
	uint32_t max_inline_data; /* 0: whatever fits the WQE */
	uint32_t cqe_size;	  /* where the chip fixes it */
	uint32_t min_ext_sge;	  /* entries in the smallest extended SGE ring */
	uint32_t first_qpn;	  /* lower numbers are reserved */
	uint32_t page_list;	  /* pages in a fast registration */
	uint64_t mr_page_sizes;	  /* the bitmap that registration chooses from */
	uint64_t mtt_entries;	  /* for all regions together; 0: no fixed pool */
	uint32_t mtt_table_size;  /* bytes in each table of a two-level MTT; 0: a flat list */
	uint32_t fast_reg_align;  /* of the offset into a scatterlist; 0: any */
};

size_t model_count(void);
/* NULL from model_count() on. */
const struct model *model_at(size_t index);

/* By name, or by vendor for that vendor's default. NULL if there is none. */
const struct model *model_find(const char *name);
/* "the model has no `what`", and -EOPNOTSUPP, unless it has all of `features`; then 0. */
int model_require(const struct model *model, unsigned int features, const char *what,
		  struct refusal *why);
/* -EINVAL past max_mr_size, which a driver checks before it pins. */
int model_check_mr_size(const struct model *model, uint64_t length, struct refusal *why);

/* One more than the highest number that a QP can have. The last of all stands for multicast. */
static inline uint32_t model_qp_numbers(const struct model *model)
{
	return MIN(model->first_qpn + model->max_qp + RESERVED_QUEUES, QUEUE_NUMBERS - 1);
}

static inline uint32_t model_srq_numbers(const struct model *model)
{
	return MIN(1 + model->max_srq, QUEUE_NUMBERS);
}
