#include <errno.h>
#include <inttypes.h>

#include "emu/config/spec.h"

#define LIMIT(field, least, most, how)                                                            \
	{                                                                                         \
#field, offsetof(struct model, field), sizeof(((struct model *)0)->field), least, \
			most, how                                                                 \
	}

/* Queue numbers and key indexes have 24 bits, in every descriptor and on the wire. */
#define MAX_OBJECTS (1U << 24)

/* These bounds hold for any vendor. What one provider cannot express is left to its driver. */
const struct limit limits[] = {
	LIMIT(max_mr_size, 1, UINT64_MAX, LIMIT_DEVINFO | LIMIT_HEX),
	LIMIT(page_size_cap, 1, UINT64_MAX, LIMIT_DEVINFO | LIMIT_HEX),
	LIMIT(max_qp, 1, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_qp_wr, 1, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_sge, 1, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_sge_rd, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_cq, 1, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_cqe, 1, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_mr, 1, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_pd, 1, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_qp_rd_atom, 0, UINT8_MAX, LIMIT_DEVINFO),
	LIMIT(max_res_rd_atom, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_qp_init_rd_atom, 0, UINT8_MAX, LIMIT_DEVINFO),
	LIMIT(max_mw, 0, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_mcast_grp, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_mcast_qp_attach, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_total_mcast_qp_attach, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_ah, 0, INT32_MAX, LIMIT_DEVINFO),
	LIMIT(max_srq, 0, MAX_OBJECTS, LIMIT_DEVINFO),
	LIMIT(max_srq_wr, 0, INT32_MAX, LIMIT_DEVINFO | LIMIT_OPTIONAL),
	LIMIT(max_srq_sge, 0, INT32_MAX, LIMIT_DEVINFO | LIMIT_OPTIONAL),
	LIMIT(max_pkeys, 0, UINT16_MAX, LIMIT_DEVINFO),
	LIMIT(local_ca_ack_delay, 0, 31, LIMIT_DEVINFO),
	LIMIT(max_msg_sz, 1, 2 * GiB, LIMIT_DEVINFO | LIMIT_HEX),
	LIMIT(gid_tbl_len, 1, 1024, LIMIT_DEVINFO),
	LIMIT(max_send_wqe, 0, INT32_MAX, 0),
	LIMIT(max_recv_wqe, 0, INT32_MAX, 0),
	LIMIT(max_read_wqe, 0, INT32_MAX, 0),
	LIMIT(max_inline_data, 0, INT32_MAX, 0),
	LIMIT(cqe_size, 0, INT32_MAX, 0),
	LIMIT(min_ext_sge, 0, INT32_MAX, 0),
	LIMIT(first_qpn, QPN_GSI + 1, MAX_OBJECTS / 2, LIMIT_HEX),
};

const size_t limit_count = ARRAY_SIZE(limits);

const struct limit *limit_find(const char *name)
{
	for (size_t i = 0; i < limit_count; i++)
		if (!strcmp(limits[i].name, name))
			return &limits[i];
	return NULL;
}

uint64_t limit_get(const struct limit *limit, const struct model *model)
{
	const void *field = (const char *)model + limit->offset;

	return limit->size == sizeof(uint64_t) ? *(const uint64_t *)field :
						 *(const uint32_t *)field;
}

int limit_set(const struct limit *limit, struct model *model, const char *text, struct refusal *why)
{
	void *field = (char *)model + limit->offset;
	uint64_t value;

	if (!parse_size(text, &value) || value < limit->min || value > limit->max)
		return refuse(why, "bad-limit", EINVAL,
			      "%s is '%.40s', but must be a number from %" PRIu64 " to %" PRIu64,
			      limit->name, text, limit->min, limit->max);
	if (limit->size == sizeof(uint64_t))
		*(uint64_t *)field = value;
	else
		*(uint32_t *)field = value;
	return 0;
}

int mtu_parse(const char *text, uint32_t *mtu, struct refusal *why)
{
	uint64_t value;

	if (!parse_size(text, &value) || value < 256 || value > MAX_PAYLOAD || !is_pow2(value))
		return refuse(why, "bad-mtu", EINVAL,
			      "the MTU is '%.40s', but must be 256, 512, 1024, 2048 or 4096", text);
	*mtu = value;
	return 0;
}
