/* Making, changing and destroying objects through libibverbs. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/oracle/pool.h"

#define STEPS 80
#define NEEDS(kind) (1U << (kind))

enum {
	WRITABLE = IBV_ACCESS_LOCAL_WRITE,
	REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

static struct ibv_comp_channel *channel;
static int xrcd_file;

static void alloc_pd(void)
{
	struct ibv_pd *pd;

	call("ibv_alloc_pd", 0);
	pd = ibv_alloc_pd(context);
	if (result_of_pointer(pd))
		pool_add(PD, pd, &pd->handle);
}

static void open_xrcd(void)
{
	struct ibv_xrcd_init_attr init = { .comp_mask = IBV_XRCD_INIT_ATTR_FD |
							IBV_XRCD_INIT_ATTR_OFLAGS };
	struct ibv_xrcd *xrcd;

	call("ibv_open_xrcd", 5);
	init.fd = arg("fd", OF(-1, 0, 0), OF(-2, 999));
	init.fd = init.fd ? init.fd : xrcd_file;
	init.oflags = arg("oflags", OF(O_CREAT, O_CREAT, 0, O_CREAT | O_EXCL), OF(O_EXCL, -1));
	xrcd = ibv_open_xrcd(context, &init);
	if (result_of_pointer(xrcd))
		pool_add(XRCD, xrcd, xrcd_handle(xrcd));
}

static void create_cq(void)
{
	struct ibv_cq_init_attr_ex init = { .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS };
	struct ibv_cq *cq;

	call("ibv_create_cq_ex", 8);
	init.cqe = arg("cqe", OF(1, 2, 63, 64, 1000), OF(0, -1, 1 << 24));
	init.comp_vector = arg("comp_vector", OF(0), OF(-1, 1000));
	init.wc_flags = arg("wc_flags", OF(0, IBV_WC_STANDARD_FLAGS),
			    OF(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
			       IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK, 1 << 20));
	init.flags = arg("flags", OF(0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN), OF(4));
	init.channel = plain_arg("channel", OF(0, 1)) ? channel : NULL;
	cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &init));
	if (!result_of_pointer(cq))
		return;
	FIELD(*cq, cqe);
	pool_add(CQ, cq, &cq->handle);
}

static void resize_cq(void)
{
	struct ibv_cq *cq;

	call("ibv_resize_cq", 5);
	cq = object_arg("cq", CQ);
	if (result(ibv_resize_cq(cq, arg("cqe", OF(1, 63, 64, 500), OF(0, -1, 1 << 25)))))
		FIELD(*cq, cqe);
}

static void modify_cq(void)
{
	struct ibv_modify_cq_attr attr = {};
	struct ibv_cq *cq;

	call("ibv_modify_cq", 6);
	cq = object_arg("cq", CQ);
	attr.attr_mask = arg("attr_mask", OF(IBV_CQ_ATTR_MODERATE), OF(0, 2));
	attr.moderate.cq_count = arg("cq_count", OF(0, 16), OF(0xffff));
	attr.moderate.cq_period = arg("cq_period", OF(0, 16), OF(0xfff, 0x1000));
	result(ibv_modify_cq(cq, &attr));
}

static void create_srq(void)
{
	struct ibv_srq_init_attr_ex init = { .comp_mask = IBV_SRQ_INIT_ATTR_TYPE |
							  IBV_SRQ_INIT_ATTR_PD };
	struct ibv_srq *srq;

	call("ibv_create_srq_ex", 12);
	init.srq_type = plain_arg("type", OF(IBV_SRQT_BASIC, IBV_SRQT_XRC));
	init.pd = object_arg("pd", PD);
	init.attr.max_wr = arg("max_wr", OF(1, 15, 16, 100), OF(0, 32767, 32768, 32769, -1));
	init.attr.max_sge = arg("max_sge", OF(1, 2, 3), OF(0, 30, 31, 32, 33, -1));
	init.attr.srq_limit = arg("srq_limit", OF(0), OF(1, 100000));
	if (init.srq_type == IBV_SRQT_XRC) {
		init.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		init.xrcd = object_arg("xrcd", XRCD);
		init.cq = object_arg("cq", CQ);
	}
	srq = ibv_create_srq_ex(context, &init);
	if (!result_of_pointer(srq))
		return;
	FIELD(init.attr, max_wr);
	FIELD(init.attr, max_sge);
	pool_add(SRQ, srq, &srq->handle);
}

static void modify_srq(void)
{
	struct ibv_srq_attr attr = { .max_wr = 200 };
	struct ibv_srq *srq;
	int mask;

	call("ibv_modify_srq", 6);
	srq = object_arg("srq", SRQ);
	mask = arg("mask", OF(IBV_SRQ_LIMIT), OF(0, IBV_SRQ_MAX_WR, 3, 4));
	attr.srq_limit = arg("srq_limit", OF(0, 1, 15, 16, 31), OF(32, 0x10000, -1));
	result(ibv_modify_srq(srq, &attr, mask));
}

static void query_srq(void)
{
	struct ibv_srq_attr attr;

	call("ibv_query_srq", 5);
	if (!result(ibv_query_srq(object_arg("srq", SRQ), &attr)))
		return;
	FIELD(attr, max_wr);
	FIELD(attr, max_sge);
	FIELD(attr, srq_limit);
}

static void capability_args(struct ibv_qp_cap *cap)
{
	cap->max_send_wr = arg("max_send_wr", OF(1, 16, 100), OF(0, 8192, 8193, 32769, -1));
	cap->max_recv_wr = arg("max_recv_wr", OF(1, 16, 100), OF(0, 32768, 32769, -1));
	cap->max_send_sge = arg("max_send_sge", OF(1, 2, 5), OF(0, 30, 31, 52, 53, 64, -1));
	cap->max_recv_sge = arg("max_recv_sge", OF(1, 2, 5), OF(0, 30, 31, 32, 33, -1));
	cap->max_inline_data = arg("max_inline_data", OF(0, 64), OF(828, 829, 956, 957, -1));
}

static void create_qp(void)
{
	struct ibv_qp_init_attr_ex init = {};
	struct ibv_qp *qp;

	call("ibv_create_qp_ex", 20);
	init.qp_type = arg("type",
			   OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_UD, IBV_QPT_XRC_SEND,
			      IBV_QPT_XRC_RECV),
			   OF(0, 1, 5, IBV_QPT_RAW_PACKET, 11));
	init.sq_sig_all = plain_arg("sq_sig_all", OF(0, 1));
	capability_args(&init.cap);
	if (init.qp_type == IBV_QPT_XRC_SEND && plain_arg("has_rq", OF(0, 0, 1)) == 0)
		init.cap.max_recv_wr = 0;
	init.create_flags =
		arg("create_flags", OF(0),
		    OF(IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, IBV_QP_CREATE_SCATTER_FCS,
		       IBV_QP_CREATE_CVLAN_STRIPPING, IBV_QP_CREATE_PCI_WRITE_END_PADDING, 1));
	init.comp_mask = init.create_flags ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0;
	if (init.qp_type == IBV_QPT_XRC_RECV) {
		init.comp_mask |= IBV_QP_INIT_ATTR_XRCD;
		init.xrcd = object_arg("xrcd", XRCD);
	} else {
		init.comp_mask |= IBV_QP_INIT_ATTR_PD;
		init.pd = object_arg("pd", PD);
		init.send_cq = object_arg("send_cq", CQ);
		if (init.qp_type != IBV_QPT_XRC_SEND)
			init.recv_cq = object_arg("recv_cq", CQ);
		if (init.recv_cq && pool_has(SRQ) && !below(3))
			init.srq = object_arg("srq", SRQ);
	}
	qp = ibv_create_qp_ex(context, &init);
	if (!result_of_pointer(qp))
		return;
	FIELD(init.cap, max_send_wr);
	FIELD(init.cap, max_recv_wr);
	FIELD(init.cap, max_send_sge);
	FIELD(init.cap, max_recv_sge);
	FIELD(init.cap, max_inline_data);
	pool_add(QP, qp, &qp->handle);
	query_qp(qp);
}

static void change_membership(void)
{
	static const char *const groups[] = { "ff0e::1", "ff0e::ffff:224.1.2.3", "::ffff:224.1.2.3",
					      "fe80::1", "::" };
	bool attaches = below(2);
	union ibv_gid gid;
	struct ibv_qp *qp;
	const char *group;
	uint16_t lid;
	bool odd;

	call(attaches ? "ibv_attach_mcast" : "ibv_detach_mcast", 8);
	qp = object_arg("qp", QP);
	plain_arg("type", OF(qp->qp_type));
	odd = next_is_odd();
	group = groups[odd ? 2 + below(3) : below(2)];
	show_arg("gid", odd, "%s", group);
	inet_pton(AF_INET6, group, &gid);
	/* Linux can never again destroy a QP that is attached to one group under two LIDs. */
	lid = attaches ? plain_arg("lid", OF(0xc001)) : arg("lid", OF(0xc001), OF(0));
	result(attaches ? ibv_attach_mcast(qp, &gid, lid) : ibv_detach_mcast(qp, &gid, lid));
}

/* A guest's card has no on-demand paging to compare with. */
static int access_arg(void)
{
	return arg("access",
		   OF(0, WRITABLE, WRITABLE | REMOTE, IBV_ACCESS_REMOTE_READ,
		      WRITABLE | IBV_ACCESS_MW_BIND),
		   OF(IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_ZERO_BASED,
		      IBV_ACCESS_HUGETLB, 1 << 8, 1 << 9, 1 << 10, IBV_ACCESS_RELAXED_ORDERING,
		      1 << 29, 1 << 30));
}

/* Linux refuses an empty region, and IOVAs that wrap or are misaligned, but with a WARNING. */
static size_t length_arg(void)
{
	return arg("length", OF(1, PAGE, 3 * PAGE + 5, 40 * PAGE),
		   OF(ARENA_SIZE + 1, ARENA_SIZE + PAGE + 1, -1));
}

static void reg_mr(void)
{
	uint64_t address, iova;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	size_t length;

	call("ibv_reg_mr_iova2", 10);
	pd = object_arg("pd", PD);
	address = address_arg("addr", OF(0, 1, PAGE - 1));
	length = length_arg();
	iova = address + arg("iova_shift", OF(0), OF(PAGE, -GiB));
	mr = ibv_reg_mr_iova2(pd, (void *)address, length, iova, access_arg());
	if (!result_of_pointer(mr))
		return;
	number_field("rkey_is_lkey", mr->rkey == mr->lkey);
	pool_add(MR, mr, &mr->handle);
}

static void rereg_mr(void)
{
	struct ibv_pd *pd = NULL;
	int flags, access = 0, status;
	uint64_t address = 0;
	size_t length = 0;
	struct ibv_mr *mr;
	uint32_t key;

	call("ibv_rereg_mr", 12);
	mr = object_arg("mr", MR);
	key = mr->lkey;
	flags = arg("flags", OF(1, 2, 3, 4, 5, 6, 7), OF(0, 8));
	if (flags & IBV_REREG_MR_CHANGE_PD)
		pd = object_arg("pd", PD);
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		access = access_arg();
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		address = address_arg("addr", OF(0, 1, PAGE - 1));
		length = length_arg();
	}
	status = ibv_rereg_mr(mr, flags, pd, (void *)address, length, access);
	/* Whether the old key has room for more than four pages depends on where they lie. */
	if (!result_of_status(status))
		number_field("status", status);
	else if (length < 3 * PAGE)
		number_field("key_changed", mr->lkey != key);
}

static void alloc_mw(void)
{
	struct ibv_pd *pd;
	struct ibv_mw *mw;

	call("ibv_alloc_mw", 6);
	pd = object_arg("pd", PD);
	mw = ibv_alloc_mw(pd, arg("type", OF(IBV_MW_TYPE_1, IBV_MW_TYPE_2), OF(0, 3)));
	if (result_of_pointer(mw))
		pool_add(MW, mw, &mw->handle);
}

static void create_ah(void)
{
	struct ibv_ah_attr attr = {};
	struct ibv_pd *pd;
	struct ibv_ah *ah;

	call("ibv_create_ah", 12);
	pd = object_arg("pd", PD);
	address_vector_args(&attr);
	ah = ibv_create_ah(pd, &attr);
	if (result_of_pointer(ah))
		pool_add(AH, ah, &ah->handle);
}

static int destroy_object(enum object_kind kind, void *object)
{
	switch (kind) {
	case PD:
		return ibv_dealloc_pd(object);
	case CQ:
		return ibv_destroy_cq(object);
	case SRQ:
		return ibv_destroy_srq(object);
	case QP:
		return ibv_destroy_qp(object);
	case MR:
		return ibv_dereg_mr(object);
	case MW:
		return ibv_dealloc_mw(object);
	case AH:
		return ibv_destroy_ah(object);
	default:
		return ibv_close_xrcd(object);
	}
}

static void destroy(void)
{
	static const char *const names[OBJECT_KINDS] = {
		"ibv_dealloc_pd", "ibv_destroy_cq", "ibv_destroy_srq", "ibv_destroy_qp",
		"ibv_dereg_mr",	  "ibv_dealloc_mw", "ibv_destroy_ah",  "ibv_close_xrcd",
	};
	enum object_kind kind = below(OBJECT_KINDS);
	void *object;

	if (!pool_has(kind))
		return;
	call(names[kind], 5);
	object = object_arg("object", kind);
	if (result(destroy_object(kind, object)))
		pool_remove(kind, object);
}

static const struct step {
	void (*run)(void);
	unsigned int weight, needs;
	enum object_kind makes; /* or OBJECT_KINDS */
} steps[] = {
	{ alloc_pd, 1, 0, PD },
	{ open_xrcd, 1, 0, XRCD },
	{ create_cq, 2, 0, CQ },
	{ resize_cq, 1, NEEDS(CQ), OBJECT_KINDS },
	{ modify_cq, 1, NEEDS(CQ), OBJECT_KINDS },
	{ create_srq, 2, NEEDS(PD) | NEEDS(CQ) | NEEDS(XRCD), SRQ },
	{ modify_srq, 1, NEEDS(SRQ), OBJECT_KINDS },
	{ query_srq, 1, NEEDS(SRQ), OBJECT_KINDS },
	{ create_qp, 4, NEEDS(PD) | NEEDS(CQ) | NEEDS(XRCD), QP },
	{ change_membership, 2, NEEDS(QP), OBJECT_KINDS },
	{ reg_mr, 4, NEEDS(PD), MR },
	{ rereg_mr, 3, NEEDS(PD) | NEEDS(MR), OBJECT_KINDS },
	{ alloc_mw, 1, NEEDS(PD), MW },
	{ create_ah, 3, NEEDS(PD), AH },
	{ destroy, 10, 0, OBJECT_KINDS },
};

static bool is_possible(const struct step *step)
{
	for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
		if (step->needs & NEEDS(kind) && !pool_has(kind))
			return false;
	return step->makes == OBJECT_KINDS || pool_has_room(step->makes);
}

void objects_sequence(void)
{
	open_context();
	make_basic_objects();
	channel = ibv_create_comp_channel(context);
	xrcd_file = memfd_create("xrcd", 0);
	MUST(channel && xrcd_file >= 0);
	for (int done = 0; done < STEPS;) {
		const struct step *step = &steps[below(ARRAY_SIZE(steps))];

		if (below(10) >= step->weight || !is_possible(step))
			continue;
		errno = 0;
		step->run();
		restore_handle();
		done++;
	}
}
