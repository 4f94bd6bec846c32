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
	add_through(flow, window, "read", 0);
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
	expect_refused(flow, &last, "write", 0);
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

static void add_window_case(void (*run)(struct rig_dev *, const struct test_case *),
			    const struct variant *variant, const char *name, enum ending ending)
{
	struct test_case *test = suite_add(run, variant, "windows/%s/%s", variant->name, name);

	test->value = ending;
	test->setup.windows = true;
}

void add_window_cases(void)
{
	add_window_case(at_every_slot, variants, "type-1", REBIND);
	add_window_case(among_others, variants, "type-1-mixed", REBIND);
	add_window_case(confines, variants, "type-1-rights", REBIND);
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->type != IBV_QPT_RC || variant->interface == WR_LIST)
			continue;
		add_window_case(at_every_slot, variant, "local-invalidate", LOCAL_INVALIDATE);
		add_window_case(at_every_slot, variant, "send-invalidate", REMOTE_INVALIDATE);
		add_window_case(among_others, variant, "type-2-mixed", REMOTE_INVALIDATE);
		add_window_case(confines, variant, "type-2-rights", LOCAL_INVALIDATE);
	}
}
