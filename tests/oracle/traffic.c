/* Work requests between two QPs of the NIC: completions, events, states and memory. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "tests/oracle/pool.h"

#define STEPS 30
#define REGION_SIZE (8 * PAGE)
#define QKEY 0x1234
#define CQS 2
#define ALL_ACCESS                                                                   \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_ATOMIC)

static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_qp *requester, *responder;
/* The first is the requester's, and the second the responder's. */
static struct ibv_cq *cqs[CQS];
static struct ibv_srq *srq;
static struct ibv_ah *ah;
static struct ibv_mr *local, *remote;
static struct ibv_mw *window;
static uint32_t window_key;
static uint64_t last_wr_id;
/* The completion that await_completion() has taken, for the next observe() to show. */
static struct ibv_wc awaited;

/*
 * Events keep their order, so once a marker's has come, all earlier ones have. The first QP has an
 * SRQ, and reports its last WQE when it fails. The second has failed, and flushes what it is given.
 */
static struct ibv_qp *marker, *flusher;

static void wait_readable(int fd)
{
	MUST(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, PATIENCE_SECONDS * 1000) == 1);
}

static void set_state(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state)
{
	attr->qp_state = state;
	MUST(!ibv_modify_qp(qp, attr, required_attributes(qp->qp_type, state)));
}

static void async_event_fields(void)
{
	struct ibv_qp_attr attr = { .port_num = 1 };
	unsigned int seen[2][32] = {};
	struct ibv_async_event event;

	set_state(marker, &attr, IBV_QPS_RESET);
	set_state(marker, &attr, IBV_QPS_INIT);
	set_state(marker, &attr, IBV_QPS_ERR);
	for (;;) {
		wait_readable(context->async_fd);
		MUST(!ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
		if (event.element.qp == marker)
			break;
		seen[event.element.qp == requester][event.event_type % 32]++;
	}
	for (int is_requester = 0; is_requester < 2; is_requester++)
		for (int type = 0; type < 32; type++)
			if (seen[is_requester][type])
				field(xasprintf("%sevent%d", is_requester ? "requester." : "",
						type),
				      "%u", seen[is_requester][type]);
}

static void completion_event_fields(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED }, *bad;
	unsigned int seen[CQS] = {};
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	MUST(!ibv_req_notify_cq(flusher->send_cq, 0));
	MUST(!ibv_post_send(flusher, &wr, &bad));
	do {
		wait_readable(channel->fd);
		MUST(!ibv_get_cq_event(channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
		for (int i = 0; i < CQS; i++)
			seen[i] += cq == cqs[i];
	} while (cq != flusher->send_cq);
	MUST(ibv_poll_cq(cq, 1, &wc) == 1);
	field("cq_events", "%u,%u", seen[0], seen[1]);
}

static void show_completion(int cq, const struct ibv_wc *wc)
{
	call("completion", 0);
	plain_arg("cq", OF(cq));
	plain_arg("wr_id", OF((int64_t)wc->wr_id));
	result(0);
	FIELD(*wc, status);
	FIELD(*wc, vendor_err);
	if (cq == 0 || responder->qp_type != IBV_QPT_XRC_RECV)
		qp_number_field("qp_num", wc->qp_num);
	if (wc->status)
		return;
	FIELD(*wc, opcode);
	FIELD(*wc, wc_flags);
	if (wc->opcode & IBV_WC_RECV || wc->opcode == IBV_WC_RDMA_READ)
		FIELD(*wc, byte_len);
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		FIELD(*wc, imm_data);
	if (wc->wc_flags & IBV_WC_WITH_INV)
		number_field("invalidated_the_window", wc->invalidated_rkey == window_key);
	if (wc->opcode & IBV_WC_RECV) {
		qp_number_field("src_qp", wc->src_qp);
		FIELD(*wc, sl);
	}
}

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

static uint32_t memory_digest(void)
{
	uint64_t state = 0;

	for (const uint64_t *word = (void *)arena; word < (uint64_t *)(arena + 2 * REGION_SIZE);
	     word++)
		state = (state ^ *word) * 0x100000001b3 + (state >> 32);
	return state >> 32;
}

static void observe(void)
{
	struct ibv_wc wc;

	call("observe", 0);
	result(0);
	async_event_fields();
	completion_event_fields();
	field("states", "%d,%d", state_of(requester), state_of(responder));
	number_field("memory", memory_digest());
	if (awaited.wr_id)
		show_completion(0, &awaited);
	awaited.wr_id = 0;
	for (int i = 0; i < CQS; i++)
		while (ibv_poll_cq(cqs[i], 1, &wc) == 1)
			show_completion(i, &wc);
}

static void await_completion(void)
{
	uint64_t deadline = monotonic_now() + PATIENCE_SECONDS * SEC;

	while (ibv_poll_cq(cqs[0], 1, &awaited) != 1) {
		MUST(monotonic_now() < deadline);
		poll(NULL, 0, 1);
	}
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, struct ibv_qp_attr attr)
{
	attr.dest_qp_num = peer->qp_num;
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++)
		set_state(qp, &attr, state);
}

static struct ibv_ah_attr own_address(void)
{
	struct ibv_ah_attr attr = { .grh = { .sgid_index = OWN_GID_INDEX, .hop_limit = 9 },
				    .is_global = 1,
				    .port_num = 1 };

	inet_pton(AF_INET6, "::ffff:" OWN_ADDRESS, &attr.grh.dgid);
	return attr;
}

static void connect_both(void)
{
	struct ibv_qp_attr attr = {
		.ah_attr = own_address(),
		.qkey = QKEY,
		.port_num = 1,
		.min_rnr_timer = 1,
		.timeout = 12,
		.retry_cnt = 1,
		.max_rd_atomic = 1,
	};

	call("connect", 8);
	attr.qp_access_flags = arg("access", OF(ALL_ACCESS), OF(0, 2, 4, 8));
	attr.max_dest_rd_atomic = arg("max_dest_rd_atomic", OF(1, 16), OF(0));
	attr.path_mtu = plain_arg("path_mtu", OF(IBV_MTU_256, IBV_MTU_1024));
	attr.rq_psn = attr.sq_psn = plain_arg("psn", OF(0, 0xfffffe));
	attr.rnr_retry = plain_arg("rnr_retry", OF(0, 2));
	attr.ah_attr.sl = plain_arg("sl", OF(0, 5));
	attr.ah_attr.grh.traffic_class = plain_arg("traffic_class", OF(0, 104));
	connect_qp(requester, responder, attr);
	connect_qp(responder, requester, attr);
	result(0);
}

static uint32_t key_arg(const char *name, uint32_t key)
{
	return key ^ arg(name, OF(0), OF(0x80, 0x7f000000));
}

static void post_recv(void)
{
	struct ibv_sge sge;
	struct ibv_recv_wr wr = { .wr_id = ++last_wr_id, .sg_list = &sge, .num_sge = 1 }, *bad;

	call("ibv_post_recv", 24);
	sge.addr = (uintptr_t)remote->addr + arg("offset", OF(0, 3, PAGE), OF(-1, REGION_SIZE - 1));
	sge.length = arg("length", OF(5000), OF(1, 39, 40, 64));
	sge.lkey = key_arg("lkey_flips", remote->lkey);
	result(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(responder, &wr, &bad));
}

static void target_args(struct ibv_send_wr *wr, bool is_atomic)
{
	uint32_t key = plain_arg("through_window", OF(0, 0, 0, 1)) ? window_key : remote->rkey;
	uint64_t address = (uintptr_t)remote->addr +
			   arg("remote_offset", OF(0, 8, PAGE - 8), OF(-8, 4, REGION_SIZE - 4));

	key = key_arg("rkey_flips", key);
	if (is_atomic) {
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.rkey = key;
		wr->wr.atomic.compare_add = plain_arg("operand", OF(0, 5));
		wr->wr.atomic.swap = 9;
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = key;
	}
}

static enum ibv_wr_opcode opcode_arg(void)
{
	switch (requester->qp_type) {
	case IBV_QPT_UD:
		return plain_arg("opcode", OF(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM));
	case IBV_QPT_UC:
		return plain_arg("opcode", OF(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
					      IBV_WR_RDMA_WRITE_WITH_IMM));
	default:
		return plain_arg("opcode",
				 OF(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_INV,
				    IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
				    IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD));
	}
}

static void post(struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	wr->wr_id = ++last_wr_id;
	wr->send_flags |= IBV_SEND_SIGNALED;
	if (requester->qp_type == IBV_QPT_XRC_SEND)
		MUST(!ibv_get_srq_num(srq, &wr->qp_type.xrc.remote_srqn));
	if (!result(ibv_post_send(requester, wr, &bad)))
		return;
	await_completion();
	observe();
}

static void post_send(void)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .imm_data = 0xabcd };
	bool is_atomic;

	call("ibv_post_send", 24);
	wr.opcode = opcode_arg();
	is_atomic =
		wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	wr.send_flags = plain_arg("flags", OF(0, 0, IBV_SEND_SOLICITED, IBV_SEND_FENCE));
	sge.addr =
		(uintptr_t)local->addr + arg("offset", OF(0, 8, PAGE - 8), OF(-1, REGION_SIZE - 1));
	sge.length =
		is_atomic ? 8 : arg("length", OF(1, 32, 33, 65, 1024), OF(0, 1025, 4961, 5001));
	sge.lkey = key_arg("lkey_flips", local->lkey);
	if (requester->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = ah;
		wr.wr.ud.remote_qpn = responder->qp_num;
		wr.wr.ud.remote_qkey = arg("qkey", OF(QKEY), OF(QKEY + 1, 0x80000000));
	} else if (wr.opcode == IBV_WR_SEND_WITH_INV) {
		wr.invalidate_rkey = arg("of_region", OF(0), OF(1)) ? remote->rkey : window_key;
	} else if (wr.opcode != IBV_WR_SEND && wr.opcode != IBV_WR_SEND_WITH_IMM) {
		target_args(&wr, is_atomic);
	}
	post(&wr);
}

static void bind_window(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW, .bind_mw.mw = window };
	struct ibv_mw_bind_info *info = &wr.bind_mw.bind_info;

	call("bind", 12);
	plain_arg("type", OF(window->type));
	info->mr = remote;
	info->addr = (uintptr_t)remote->addr + arg("offset", OF(0, 8), OF(-8));
	info->length = arg("length", OF(PAGE, 2 * PAGE), OF(0, REGION_SIZE + 1));
	info->mw_access_flags = arg("access", OF(14), OF(0, 2, 4));
	if (window->type == IBV_MW_TYPE_2) {
		wr.bind_mw.rkey = window_key = ibv_inc_rkey(window_key);
		post(&wr);
		return;
	}
	if (!result(ibv_bind_mw(requester, window,
				&(struct ibv_mw_bind){ ++last_wr_id, IBV_SEND_SIGNALED, *info })))
		return;
	number_field("tag_step", (uint8_t)(window->rkey - window_key));
	window_key = window->rkey;
	await_completion();
	observe();
}

static void invalidate(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV };

	call("invalidate", 0);
	wr.invalidate_rkey = window_key;
	post(&wr);
}

/* This comes last, since the two sides may then have different keys. */
static void invalidate_other_key(void)
{
	struct ibv_send_wr *bad,
		wr = { .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED };
	bool of_window = window->type == IBV_MW_TYPE_1 && below(2);

	connect_both();
	call("invalidate", 0);
	show_arg("key", true, of_window ? "type-1-window" : "region");
	wr.invalidate_rkey = of_window ? window_key : remote->rkey;
	if (!result(ibv_post_send(requester, &wr, &bad)))
		return;
	await_completion();
	FIELD(awaited, status);
}

static void change_rights(void)
{
	struct ibv_mr *mr;
	uint32_t key;
	int access;

	call("ibv_rereg_mr", 3);
	mr = plain_arg("remote", OF(0, 1, 1)) ? remote : local;
	key = mr->lkey;
	access = arg("access", OF(ALL_ACCESS | IBV_ACCESS_MW_BIND), OF(0, 1, 3, 5, 9, ALL_ACCESS));
	if (result_of_status(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access)))
		number_field("key_changed", mr->lkey != key);
}

static void arm(void)
{
	struct ibv_cq *cq;

	call("ibv_req_notify_cq", 0);
	cq = cqs[plain_arg("cq", OF(0, 1, 1))];
	result(ibv_req_notify_cq(cq, plain_arg("solicited_only", OF(0, 1))));
}

static void set_srq_limit(void)
{
	struct ibv_srq_attr attr;

	call("ibv_query_srq", 0);
	if (result(ibv_query_srq(srq, &attr)))
		FIELD(attr, srq_limit);
	call("ibv_modify_srq", 0);
	attr.srq_limit = plain_arg("srq_limit", OF(0, 1, 2, 8));
	result(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
}

static void stop_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	call("stop", 0);
	result(ibv_modify_qp(plain_arg("responder", OF(0, 1)) ? responder : requester, &attr,
			     IBV_QP_STATE));
	observe();
}

static struct ibv_qp *create_qp(enum ibv_qp_type type, struct ibv_cq *cq, struct ibv_srq *shared)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq,
		.recv_cq = type == IBV_QPT_XRC_SEND ? NULL : cq,
		.srq = shared,
		.cap = { 16, type == IBV_QPT_XRC_SEND ? 0 : 16, 1, 1, 0 },
		.qp_type = type,
		.sq_sig_all = below(2),
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(context, &init);

	MUST(qp);
	pool_add(QP, qp, &qp->handle);
	return qp;
}

static struct ibv_srq *create_srq(bool is_xrc)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { 15, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     (is_xrc ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0),
		.srq_type = is_xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd = pd,
		.xrcd = pool_first(XRCD),
		.cq = cqs[1],
	};
	struct ibv_srq *created = ibv_create_srq_ex(context, &init);

	MUST(created);
	return created;
}

static void set_up(void)
{
	struct ibv_ah_attr address = own_address();
	struct ibv_qp_attr idle = { .ah_attr = address, .port_num = 1, .path_mtu = IBV_MTU_256 };
	struct ibv_cq *marker_cq;
	enum ibv_qp_type type;
	int access = ALL_ACCESS | IBV_ACCESS_MW_BIND;

	call("set_up", 0);
	type = plain_arg("type",
			 OF(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND));
	pd = pool_first(PD);
	channel = ibv_create_comp_channel(context);
	for (int i = 0; i < CQS; i++)
		cqs[i] = ibv_create_cq(context, 100, NULL, channel, 0);
	marker_cq = ibv_create_cq(context, 1, NULL, channel, 0);
	local = ibv_reg_mr(pd, arena, REGION_SIZE, access);
	remote = ibv_reg_mr(pd, arena + REGION_SIZE, REGION_SIZE, access);
	window = ibv_alloc_mw(pd, plain_arg("window", OF(IBV_MW_TYPE_1, IBV_MW_TYPE_2)));
	ah = ibv_create_ah(pd, &address);
	MUST(channel && cqs[0] && cqs[1] && marker_cq && local && remote && window && ah);
	window_key = window->rkey;
	if (type == IBV_QPT_XRC_SEND || (type != IBV_QPT_UC && plain_arg("srq", OF(0, 1))))
		srq = create_srq(type == IBV_QPT_XRC_SEND);
	requester = create_qp(type, cqs[0], NULL);
	responder = type == IBV_QPT_XRC_SEND ? make_qp(IBV_QPT_XRC_RECV, NULL) :
					       create_qp(type, cqs[1], srq);
	marker = create_qp(IBV_QPT_RC, marker_cq, pool_first(SRQ));
	flusher = create_qp(IBV_QPT_RC, marker_cq, NULL);
	connect_qp(flusher, flusher, idle);
	set_state(flusher, &idle, IBV_QPS_ERR);
	for (int i = 0; i < REGION_SIZE; i++)
		arena[i] = (char)(i % 251);
	result(0);
}

static void exchange(void)
{
	if (below(4))
		post_recv();
	post_send();
}

static void step(void)
{
	bool has_keys = requester->qp_type == IBV_QPT_RC || requester->qp_type == IBV_QPT_UC;
	uint32_t choice = below(20);

	if (choice < 2 && has_keys)
		bind_window();
	else if (choice == 2 && has_keys && window->type == IBV_MW_TYPE_2)
		invalidate();
	else if (choice == 3)
		change_rights();
	else if (choice == 4 && srq)
		set_srq_limit();
	else if (choice == 5 && !below(2))
		stop_qp();
	else if (choice < 9)
		arm();
	else if (choice < 10)
		post_recv();
	else
		exchange();
}

void traffic_sequence(void)
{
	open_context();
	make_basic_objects();
	set_up();
	connect_both();
	for (int i = 0; i < STEPS; i++) {
		/* ibv_query_qp has brought these up to date. */
		if (requester->state != IBV_QPS_RTS || responder->state != IBV_QPS_RTS)
			connect_both();
		step();
	}
	observe();
	query_qp(requester);
	query_qp(responder);
	if (requester->qp_type == IBV_QPT_RC)
		invalidate_other_key();
}
