/* Memory windows: bound from every slot of the ring, used, and invalidated. */
#include "tools/regress/cases/suite.h"

#define WINDOW_SIZE 200
#define READ_WRITE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

enum ending {
	REBIND, /* type 1 */
	LOCAL_INVALIDATE,
	REMOTE_INVALIDATE,
};

struct window {
	struct ibv_mw *mw;
	uint32_t rkey;
	uint64_t address;
};

/* hns has windows without advertising them, so the capability flags are no guide. */
static struct window open_window(struct rig_dev *dev, enum ending ending)
{
	struct ibv_mw *mw = ibv_alloc_mw(dev->pd, ending == REBIND ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2);

	skip_if_lacking(mw, "a memory window");
	return (struct window){ .mw = mw, .rkey = mw->rkey };
}

static struct job *add_control(struct flow *flow, enum ibv_wr_opcode opcode)
{
	return flow_add(flow,
			(struct flow_request){ .opcode = opcode, .flags = IBV_SEND_SIGNALED });
}

/* Over fresh memory of the sender's. */
static void bind_window(struct flow *flow, struct window *window, unsigned int access)
{
	struct arena *arena = &flow->from->arena;
	struct job *job;

	flow_post(flow);
	job = add_control(flow, IBV_WR_BIND_MW);
	window->address = arena_take(arena, WINDOW_SIZE, 1).addr;
	window->rkey = ibv_inc_rkey(window->rkey);
	job->wr.bind_mw.mw = window->mw;
	job->wr.bind_mw.rkey = window->rkey;
	job->wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ arena_mr(arena, window->address), window->address,
					   WINDOW_SIZE, access };
	flow_post(flow);
	if (window->mw->type == IBV_MW_TYPE_1)
		window->rkey = window->mw->rkey;
}

static struct job *add_through(struct flow *flow, const struct window *window,
			       const char *operation, uint32_t offset)
{
	struct job *job = flow_add(flow, plain(operation, WINDOW_SIZE));

	job->remote.addr = job->wr.wr.rdma.remote_addr = window->address + offset;
	job->wr.wr.rdma.rkey = window->rkey;
	return job;
}

/* Starts and ends with the window's owner as the sender. */
static void use_and_end(struct flow *flow, const struct window *window, enum ending ending)
{
	flow_turn(flow);
	add_through(flow, window, "write", 0);
	if (flow_is_reliable(flow))
		add_through(flow, window, "read", 0);
	else /* Its completion says that the WRITE has landed. */
		flow_add(flow, plain("send", 8));
	if (ending == REMOTE_INVALIDATE) {
		struct flow_request request = { IBV_WR_SEND_WITH_INV, IBV_SEND_FENCE, 8, 1, 1 };

		flow_add(flow, request)->wr.invalidate_rkey = window->rkey;
	}
	flow_turn(flow);
	if (ending == LOCAL_INVALIDATE)
		add_control(flow, IBV_WR_LOCAL_INV)->wr.invalidate_rkey = window->rkey;
}

static void expect_refused(struct flow *flow, const struct window *window, const char *operation,
			   uint32_t offset)
{
	flow_turn(flow);
	add_through(flow, window, operation, offset)->status = IBV_WC_REM_ACCESS_ERR;
	flow_turn(flow);
}

/* No capability says whether a provider posts this, so it is tried on a QP that only flushes. */
static void require_local_invalidate(struct rig_dev *dev, const struct setup *setup)
{
	struct rig_config config = setup_config(setup);
	struct rig_end *end = rig_end(dev, &config);
	struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV };

	rig_connect(end, end);
	rig_move(end, IBV_QPS_ERR);
	if (rig_try_post(end, &wr))
		suite_skip("the provider does not post local invalidations");
	rig_end_destroy(end);
}

/* With and without a short request between, so that one stride is odd and reaches every slot. */
static void at_every_slot(struct rig_dev *dev, const struct test_case *test)
{
	struct window window = open_window(dev, test->value), last;
	struct flow *flow = open_flow(dev, &test->setup);

	if (test->value == LOCAL_INVALIDATE)
		require_local_invalidate(dev, &test->setup);
	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < LAP; n++) {
		if (n >= LAP / 2)
			flow_add(flow, plain("write", 8));
		bind_window(flow, &window, READ_WRITE);
		use_and_end(flow, &window, test->value);
	}
	last = window;
	if (test->value == REBIND)
		bind_window(flow, &window, READ_WRITE);
	if (flow_is_reliable(flow))
		expect_refused(flow, &last, "write", 0);
	flow_finish(flow);
	RIG_OK(ibv_dealloc_mw(window.mw));
	flow_close(flow);
}

/* Binds in slots that other kinds of request have used, and the other way round. */
static void among_others(struct rig_dev *dev, const struct test_case *test)
{
	struct window window = open_window(dev, test->value);
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < LAP; n++) {
		flow_mix(flow, flow_random(flow, 0, 4));
		bind_window(flow, &window, READ_WRITE);
		use_and_end(flow, &window, test->value);
	}
	RIG_OK(ibv_dealloc_mw(window.mw));
	flow_close(flow);
}

/* A window gives the rights and the range that were asked for, and no more. */
static void confines(struct rig_dev *dev, const struct test_case *test)
{
	static const struct {
		unsigned int access;
		const char *operation;
		uint32_t offset;
	} attempts[] = {
		{ IBV_ACCESS_REMOTE_READ, "write", 0 },
		{ IBV_ACCESS_REMOTE_WRITE, "read", 0 },
		{ READ_WRITE, "write", 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(attempts); i++) {
		struct window window = open_window(dev, test->value);
		struct flow *flow = open_flow(dev, &test->setup);

		flow->batch = FLOW_MANUAL;
		bind_window(flow, &window, attempts[i].access);
		expect_refused(flow, &window, attempts[i].operation, attempts[i].offset);
		RIG_OK(ibv_dealloc_mw(window.mw));
		flow_close(flow);
	}
}

static void post_bind(struct rig_end *end, struct window *window, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind type_1 = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr type_2 = rig_wr(end, IBV_WR_BIND_MW, NULL, 0);

	window->rkey = ibv_inc_rkey(window->rkey);
	type_2.bind_mw = (__typeof__(type_2.bind_mw)){ window->mw, window->rkey, info };
	if (window->mw->type == IBV_MW_TYPE_1)
		RIG_OK(ibv_bind_mw(end->qp, window->mw, &type_1));
	else
		rig_post(end, &type_2);
	rig_expect(end->cq, IBV_WC_SUCCESS);
}

/* Each right alone, at the window's own addresses or, for type 2, from zero. */
static void each_right(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_buf buf = rig_buf(dev, 4 * KiB, RIG_ACCESS | IBV_ACCESS_MW_BIND);
	struct rig_config config = setup_config(&test->setup);
	bool zero_based = test->value != REBIND && dev->attr.vendor_id == MELLANOX;
	uint8_t *memory = buf.data + 1000;

	require(dev, &test->setup);
	config.buf_size = 4 * KiB;
	for (const struct remote_right *given = remote_rights; given->access; given++) {
		for (const struct remote_right *used = remote_rights; used->access; used++) {
			struct window window = open_window(dev, test->value);
			struct rig_pair pair = rig_pair(dev, dev, &config);

			post_bind(
				pair.a, &window,
				(struct ibv_mw_bind_info){
					buf.mr, (uintptr_t)memory, 8,
					given->access | (zero_based ? IBV_ACCESS_ZERO_BASED : 0) });
			expect_access(pair.b, used->opcode,
				      (struct ibv_sge){ zero_based ? 0 : (uintptr_t)memory, 8,
							window.rkey },
				      memory,
				      used == given ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
			RIG_OK(ibv_dealloc_mw(window.mw));
			rig_end_destroy(pair.a);
			rig_end_destroy(pair.b);
		}
	}
	RIG_OK(ibv_dereg_mr(buf.mr));
}

/* A bind that is refused leaves a type 1 window its key. One of no length takes its memory away. */
static void unbinding(struct rig_dev *dev, const struct test_case *test)
{
	struct window window = open_window(dev, REBIND);
	struct rig_buf buf = rig_buf(dev, 4 * KiB, RIG_ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw_bind_info info = { buf.mr, (uintptr_t)buf.data, 8, READ_WRITE };
	struct ibv_mw_bind zero_based = { .bind_info = info }, huge = { .bind_info = info };
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	zero_based.bind_info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
	check_error("a zero-based bind", ibv_bind_mw(pair.a->qp, window.mw, &zero_based), EINVAL);
	huge.bind_info.length = 2 * GiB + 1;
	check_error("a bind of over 2 GiB", ibv_bind_mw(pair.a->qp, window.mw, &huge), EOPNOTSUPP);
	check_value("the key after refused binds", window.mw->rkey, window.rkey);
	post_bind(pair.a, &window, info);
	expect_access(pair.b, IBV_WR_RDMA_WRITE, (struct ibv_sge){ info.addr, 8, window.rkey },
		      buf.data, IBV_WC_SUCCESS);
	info.length = 0;
	post_bind(pair.a, &window, info);
	expect_access(pair.b, IBV_WR_RDMA_WRITE, (struct ibv_sge){ info.addr, 8, window.rkey },
		      buf.data, IBV_WC_REM_ACCESS_ERR);
	RIG_OK(ibv_dealloc_mw(window.mw));
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
	RIG_OK(ibv_dereg_mr(buf.mr));
}

/* libmlx5 gives a window one entry, which holds at most 2 GiB. */
static void huge_bind(struct rig_dev *dev, const struct test_case *test)
{
	struct window window = open_window(dev, LOCAL_INVALIDATE);
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_mr *mr = flow->from->arena.regions->mr;
	struct job *job;

	warm_up(flow);
	job = add_control(flow, IBV_WR_BIND_MW);
	job->wr.bind_mw.mw = window.mw;
	job->wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)mr->addr, 2 * GiB + 1, READ_WRITE };
	job->refused = true;
	warm_up(flow);
	RIG_OK(ibv_dealloc_mw(window.mw));
	flow_close(flow);
}

static struct test_case *add_window_case(void (*run)(struct rig_dev *, const struct test_case *),
					 const struct variant *variant, const char *name,
					 enum ending ending)
{
	struct test_case *test = suite_add(run, variant, "windows/%s/%s", variant->name, name);

	test->value = ending;
	test->setup.windows = true;
	return test;
}

void add_window_cases(void)
{
	add_window_case(at_every_slot, variants, "type-1", REBIND);
	add_window_case(among_others, variants, "type-1-mixed", REBIND);
	add_window_case(confines, variants, "type-1-rights", REBIND);
	add_window_case(each_right, variants, "type-1-each-right", REBIND);
	suite_add(unbinding, variants, "windows/%s/type-1-unbind", variants->name)->vendor_id =
		MELLANOX;
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->type != IBV_QPT_UD && variant->interface != WR_LIST)
			add_window_case(huge_bind, variant, "too-long", LOCAL_INVALIDATE)
				->vendor_id = MELLANOX;
		if (variant->type == IBV_QPT_UC && variant->interface != WR_LIST)
			add_window_case(at_every_slot, variant, "local-invalidate",
					LOCAL_INVALIDATE);
		if (variant->type != IBV_QPT_RC || variant->interface == WR_LIST)
			continue;
		add_window_case(at_every_slot, variant, "local-invalidate", LOCAL_INVALIDATE);
		add_window_case(at_every_slot, variant, "send-invalidate", REMOTE_INVALIDATE);
		add_window_case(among_others, variant, "type-2-mixed", REMOTE_INVALIDATE);
		add_window_case(confines, variant, "type-2-rights", LOCAL_INVALIDATE);
		add_window_case(each_right, variant, "type-2-each-right", LOCAL_INVALIDATE);
	}
	suite_copy("cq-ex", "windows/rc/post/local-invalidate")->setup.cq_ex = true;
	suite_copy("cq-ex", "windows/rc/post/send-invalidate")->setup.cq_ex = true;
}
