#include "tests/oracle/pool.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>

#define SLOTS 6
#define UNUSED_HANDLE 0x7654

struct ibv_context *context;
char *arena;

static const char *const kind_names[OBJECT_KINDS] = { "pd", "cq", "srq", "qp",
						      "mr", "mw", "ah",	 "xrcd" };

static struct slot {
	void *object;
	uint32_t *handle;
} slots[OBJECT_KINDS][SLOTS];

static uint32_t *spoiled_handle, true_handle, handle_at_draw, freed_handle = UNUSED_HANDLE;
static union ibv_gid link_local;

void open_context(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	MUST(devices && devices[0]);
	context = ibv_open_device(devices[0]);
	MUST(context);
	ibv_free_device_list(devices);
	MUST(!ibv_query_gid(context, 1, 0, &link_local));
	/* So low an address keeps later mappings out of the hole at the end. */
	arena = mmap((void *)GiB, ARENA_SIZE + PAGE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	MUST(arena != MAP_FAILED);
	MUST(!mprotect(arena + ARENA_SIZE, PAGE, PROT_READ));
}

static struct slot *slot_with(enum object_kind kind, const void *object)
{
	for (struct slot *slot = slots[kind]; slot < slots[kind] + SLOTS; slot++)
		if (slot->object == object)
			return slot;
	return NULL;
}

void pool_add(enum object_kind kind, void *object, uint32_t *handle)
{
	*slot_with(kind, NULL) = (struct slot){ object, handle };
	freed_handle = UNUSED_HANDLE;
}

void pool_remove(enum object_kind kind, const void *object)
{
	*slot_with(kind, object) = (struct slot){};
	freed_handle = handle_at_draw;
	spoiled_handle = NULL;
}

void *pool_first(enum object_kind kind)
{
	for (const struct slot *slot = slots[kind]; slot < slots[kind] + SLOTS; slot++)
		if (slot->object)
			return slot->object;
	return NULL;
}

bool pool_has(enum object_kind kind)
{
	return pool_first(kind);
}

bool pool_has_room(enum object_kind kind)
{
	return slot_with(kind, NULL);
}

void qp_number_field(const char *name, uint32_t qpn)
{
	for (int i = 0; i < SLOTS; i++) {
		const struct ibv_qp *qp = slots[QP][i].object;

		if (qp && qp->qp_num == qpn) {
			field(name, "qp%d", i);
			return;
		}
	}
	number_field(name, qpn);
}

static struct slot *draw_slot(enum object_kind kind)
{
	struct slot *slot;

	MUST(pool_has(kind));
	do
		slot = &slots[kind][below(SLOTS)];
	while (!slot->object);
	return slot;
}

static uint32_t wrong_handle(const char *name, enum object_kind kind)
{
	enum object_kind other = kind == PD ? CQ : PD;
	uint32_t choice = below(4);

	if (choice == 0 && pool_has(other)) {
		show_arg(name, true, "of-a-%s", kind_names[other]);
		return *draw_slot(other)->handle;
	}
	if (choice == 1) {
		show_arg(name, true, "freed");
		return freed_handle;
	}
	show_arg(name, true, choice == 2 ? "unused" : "-1");
	return choice == 2 ? UNUSED_HANDLE : UINT32_MAX;
}

static const struct slot *slot_arg(const char *name, enum object_kind kind, uint32_t *handle)
{
	const struct slot *slot = draw_slot(kind);

	*handle = handle_at_draw = *slot->handle;
	if (next_is_odd())
		*handle = wrong_handle(name, kind);
	else
		show_arg(name, false, "%s%td", kind_names[kind], slot - slots[kind]);
	return slot;
}

void *object_arg(const char *name, enum object_kind kind)
{
	uint32_t handle;
	const struct slot *slot = slot_arg(name, kind, &handle);

	if (handle != *slot->handle) {
		spoiled_handle = slot->handle;
		true_handle = *slot->handle;
		*slot->handle = handle;
	}
	return slot->object;
}

void restore_handle(void)
{
	if (spoiled_handle)
		*spoiled_handle = true_handle;
	spoiled_handle = NULL;
}

uint32_t handle_arg(const char *name, enum object_kind kind)
{
	uint32_t handle;

	slot_arg(name, kind, &handle);
	return handle;
}

uint64_t address_arg(const char *name, struct choices offsets)
{
	const struct {
		const char *name;
		uint64_t address;
	} odd[] = {
		{ "null", 0 },
		{ "read-only", (uintptr_t)arena + ARENA_SIZE },
		{ "unmapped", (uintptr_t)arena + ARENA_SIZE + PAGE },
		{ "last-page", (uint64_t)-PAGE },
	};
	uint32_t choice = below(ARRAY_SIZE(odd));

	if (!next_is_odd())
		return (uintptr_t)arena + plain_arg(name, offsets);
	show_arg(name, true, "%s", odd[choice].name);
	return odd[choice].address;
}

/* Nobody else is on the network, so any other neighbour would take seconds to fail. */
static void destination_arg(union ibv_gid *dgid)
{
	static const char *const odd[] = {
		"::",	   "link-local",	  "::ffff:224.1.2.3",
		"ff0e::1", "::ffff:198.51.100.1", "2001:db8::1",
	};
	bool is_odd = next_is_odd();
	const char *text = is_odd ? odd[below(ARRAY_SIZE(odd))] : "::ffff:" OWN_ADDRESS;

	show_arg("dgid", is_odd, "%s", text);
	if (!inet_pton(AF_INET6, text, dgid))
		*dgid = link_local;
}

void address_vector_args(struct ibv_ah_attr *attr)
{
	destination_arg(&attr->grh.dgid);
	attr->grh.sgid_index = arg("sgid_index", OF(OWN_GID_INDEX), OF(0, 1, 2, 4, 254, 255));
	attr->grh.flow_label = arg("flow_label", OF(0, 5, 0xfffff), OF(0x100000, UINT32_MAX));
	attr->grh.hop_limit = plain_arg("hop_limit", OF(0, 1, 64, 255));
	attr->grh.traffic_class = plain_arg("traffic_class", OF(0, 3, 104, 255));
	attr->dlid = plain_arg("dlid", OF(0, 7));
	attr->sl = arg("sl", OF(0, 3, 7), OF(8, 15, 16, 255));
	attr->src_path_bits = plain_arg("src_path_bits", OF(0, 1));
	attr->static_rate = arg("static_rate", OF(0), OF(1, 2, 3, 10, 16, 22, 23, 24, 25, 255));
	attr->is_global = arg("is_global", OF(1), OF(0, 2));
	attr->port_num = arg("av_port", OF(1), OF(0, 2, 255));
}

void gid_field(const char *name, const void *gid)
{
	char text[INET6_ADDRSTRLEN] = "link-local";

	if (memcmp(gid, &link_local, sizeof(link_local)) != 0)
		inet_ntop(AF_INET6, gid, text, sizeof(text));
	field(name, "%s", text);
}

static void address_vector_fields(const struct ibv_qp_attr *attr)
{
	gid_field("dgid", &attr->ah_attr.grh.dgid);
	FIELD(attr->ah_attr.grh, flow_label);
	FIELD(attr->ah_attr.grh, sgid_index);
	FIELD(attr->ah_attr.grh, hop_limit);
	FIELD(attr->ah_attr.grh, traffic_class);
	FIELD(attr->ah_attr, dlid);
	FIELD(attr->ah_attr, sl);
	FIELD(attr->ah_attr, src_path_bits);
	FIELD(attr->ah_attr, static_rate);
	FIELD(attr->ah_attr, is_global);
	FIELD(*attr, ah_attr.port_num);
	FIELD(*attr, alt_ah_attr.is_global);
	FIELD(*attr, alt_ah_attr.port_num);
}

void qp_fields(const struct ibv_qp_attr *attr)
{
	FIELD(*attr, qp_state);
	FIELD(*attr, cur_qp_state);
	FIELD(*attr, path_mtu);
	FIELD(*attr, path_mig_state);
	FIELD(*attr, qkey);
	FIELD(*attr, rq_psn);
	FIELD(*attr, sq_psn);
	qp_number_field("dest_qp_num", attr->dest_qp_num);
	FIELD(*attr, qp_access_flags);
	FIELD(attr->cap, max_send_wr);
	FIELD(attr->cap, max_recv_wr);
	FIELD(attr->cap, max_send_sge);
	FIELD(attr->cap, max_recv_sge);
	FIELD(attr->cap, max_inline_data);
	address_vector_fields(attr);
	FIELD(*attr, pkey_index);
	FIELD(*attr, alt_pkey_index);
	FIELD(*attr, sq_draining);
	FIELD(*attr, max_rd_atomic);
	FIELD(*attr, max_dest_rd_atomic);
	FIELD(*attr, min_rnr_timer);
	FIELD(*attr, port_num);
	FIELD(*attr, timeout);
	FIELD(*attr, retry_cnt);
	FIELD(*attr, rnr_retry);
	FIELD(*attr, alt_port_num);
	FIELD(*attr, alt_timeout);
}

void query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init = {};
	struct ibv_qp_attr attr = {};

	call("ibv_query_qp", 0);
	show_arg("type", false, "%d", qp->qp_type);
	if (!result(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init)))
		return;
	qp_fields(&attr);
	FIELD(init, sq_sig_all);
}

/* The library keeps an XRC domain's handle in a private struct, behind these two members. */
uint32_t *xrcd_handle(struct ibv_xrcd *xrcd)
{
	struct {
		struct ibv_xrcd xrcd;
		uint32_t comp_mask, handle;
	} *whole = (void *)xrcd;

	return &whole->handle;
}

void make_basic_objects(void)
{
	struct ibv_xrcd_init_attr unshared = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 100, NULL, NULL, 0);
	struct ibv_xrcd *xrcd = ibv_open_xrcd(context, &unshared);
	struct ibv_srq *srq;

	MUST(pd && cq && xrcd);
	srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 15, 3, 0 } });
	MUST(srq);
	pool_add(PD, pd, &pd->handle);
	pool_add(CQ, cq, &cq->handle);
	pool_add(XRCD, xrcd, xrcd_handle(xrcd));
	pool_add(SRQ, srq, &srq->handle);
}

struct ibv_qp *make_qp(enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = pool_first(CQ),
		.recv_cq = type == IBV_QPT_XRC_SEND ? NULL : pool_first(CQ),
		.srq = srq,
		.cap = { 16, type == IBV_QPT_XRC_SEND ? 0 : 16, 3, 3, 64 },
		.qp_type = type,
		.comp_mask = type == IBV_QPT_XRC_RECV ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
		.pd = pool_first(PD),
		.xrcd = pool_first(XRCD),
	};
	struct ibv_qp *qp = ibv_create_qp_ex(context, &init);

	MUST(qp);
	pool_add(QP, qp, &qp->handle);
	return qp;
}

int required_attributes(enum ibv_qp_type type, enum ibv_qp_state to)
{
	const int peer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int requester =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	bool is_datagram = type == IBV_QPT_UD, is_reliable = !is_datagram && type != IBV_QPT_UC;

	switch (to) {
	case IBV_QPS_INIT:
		return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		return IBV_QP_STATE | (is_datagram ? 0 : peer) | (is_reliable ? responder : 0);
	case IBV_QPS_RTS:
		return IBV_QP_STATE | IBV_QP_SQ_PSN | (is_reliable ? requester : 0);
	default:
		return IBV_QP_STATE;
	}
}
