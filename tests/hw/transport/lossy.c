/* Both engines, under stock providers, over a link that does everything wrong at once. */
#include "tests/support/emu.h"

#define BAD_LINK \
	"--seed 1 --fault drop=5% --fault reorder=5% --fault duplicate=5% --fault corrupt=1%"
#define OPERATIONS 100000
#define FLOWS 32
#define DEPTH 32
#define RECEIVES 64
#define SLOT 3000 /* three packets */

/* Both ends' buffers. */
struct memory {
	uint64_t counter;
	_Alignas(uint64_t) uint8_t slots[DEPTH][SLOT];
	uint8_t receives[RECEIVES][SLOT];
	uint8_t readable[2 * SLOT];
};

struct operation {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint64_t seed;
};

/* One connection, and how far its operations have come. */
struct flow {
	struct rig_pair pair;
	struct memory *local, *remote;
	uint64_t seed;
	uint32_t posted, completed;
	uint32_t next_received; /* the operation to look at for the next receive completion */
	uint64_t atomics_posted, atomics_done;
};

static struct operation operation_of(const struct flow *flow, uint32_t index)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	uint64_t state = flow->seed << 32 | index;
	struct operation op = { .opcode = opcodes[random_next(&state) % ARRAY_SIZE(opcodes)] };

	op.length = 1 + random_next(&state) % (random_next(&state) % 2 ? SLOT : 64);
	op.seed = random_next(&state);
	if (op.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || op.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		op.length = sizeof(uint64_t);
	return op;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void post_receive(struct rig_end *end, uint64_t slot)
{
	rig_post_recv(end, slot, offsetof(struct memory, receives[slot]), SLOT);
}

static void post_next(struct flow *flow)
{
	uint32_t slot = flow->posted % DEPTH;
	struct operation op = operation_of(flow, flow->posted);
	struct ibv_sge sge =
		rig_sge(&flow->pair.a->buf, offsetof(struct memory, slots[slot]), op.length);
	struct ibv_send_wr wr = rig_wr(flow->pair.a, op.opcode, &sge, 1);

	/* A write that was executed again after its completion would show here. */
	rig_check_zero(flow->remote->slots[slot], SLOT);
	rig_fill(flow->local->slots[slot], op.length, op.seed);
	wr.wr_id = wr.imm_data = flow->posted++;
	switch (op.opcode) {
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		wr.wr.atomic.compare_add = flow->atomics_posted;
		wr.wr.atomic.swap = ++flow->atomics_posted;
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wr.wr.atomic.compare_add = 1;
		flow->atomics_posted++;
		break;
	case IBV_WR_RDMA_READ:
		wr.wr.rdma.remote_addr = (uintptr_t)flow->remote->readable + op.seed % SLOT;
		break;
	default:
		wr.wr.rdma.remote_addr = (uintptr_t)flow->remote->slots[slot];
	}
	rig_post(flow->pair.a, &wr);
}

static void expect(bool condition, const struct ibv_wc *wc, const char *what)
{
	if (wc->status || !condition)
		rig_fail("completion %llu (%s) has the wrong %s", (unsigned long long)wc->wr_id,
			 ibv_wc_status_str(wc->status), wc->status ? "status" : what);
}

static void check_completion(struct flow *flow, const struct ibv_wc *wc)
{
	struct operation op = operation_of(flow, flow->completed);
	uint8_t *local = flow->local->slots[flow->completed % DEPTH];
	uint8_t *remote = flow->remote->slots[flow->completed % DEPTH];

	expect(wc->wr_id == flow->completed++, wc, "place in the order");
	if (wc->opcode == IBV_WC_RDMA_WRITE) {
		rig_check_fill(remote, op.length, op.seed);
		memset(remote, 0, op.length);
	} else if (wc->opcode == IBV_WC_RDMA_READ) {
		rig_check_same("READ", local, flow->remote->readable + op.seed % SLOT, op.length);
	} else if (wc->opcode != IBV_WC_SEND) {
		rig_check_same("atomic", local, &flow->atomics_done, sizeof(uint64_t));
		flow->atomics_done++;
	}
}

static void skip_to_receive(struct flow *flow)
{
	while (!takes_receive(operation_of(flow, flow->next_received).opcode))
		flow->next_received++;
}

static void check_receive(struct flow *flow, const struct ibv_wc *wc)
{
	struct operation op = operation_of(flow, flow->next_received);

	expect(wc->byte_len == op.length, wc, "length");
	if (op.opcode != IBV_WR_SEND)
		expect(wc->imm_data == flow->next_received, wc, "immediate");
	if (op.opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
		rig_check_fill(flow->remote->receives[wc->wr_id], op.length, op.seed);
	post_receive(flow->pair.b, wc->wr_id);
	flow->next_received++;
	skip_to_receive(flow);
}

/* True if anything happened. */
static bool advance(struct flow *flow)
{
	struct ibv_wc wc;
	bool any = false;

	for (; ibv_poll_cq(flow->pair.a->cq, 1, &wc); any = true)
		check_completion(flow, &wc);
	for (; ibv_poll_cq(flow->pair.b->recv_cq, 1, &wc); any = true)
		check_receive(flow, &wc);
	while (flow->posted < MIN(flow->completed + DEPTH, OPERATIONS / FLOWS))
		post_next(flow);
	return any;
}

static struct rig_pair open_pair(struct rig_dev *from, struct rig_dev *to, enum ibv_qp_type type)
{
	struct rig_config config = rig_defaults(type);
	struct rig_pair pair;

	config.buf_size = sizeof(struct memory);
	config.attr.timeout = 10;
	config.attr.min_rnr_timer = 1;
	pair = rig_pair(from, to, &config);
	for (uint64_t slot = 0; slot < RECEIVES; slot++)
		post_receive(pair.b, slot);
	return pair;
}

static void expect_every_fault_to_have_hit(void)
{
	json_t *rule, *rules = json_object_get(emu_json("fault --json"), "rules");
	size_t i, hit = 0;

	json_array_foreach(rules, i, rule)
		hit += json_integer_value(json_object_get(rule, "hits")) > 0;
	ck_assert_uint_ge(hit, 4);
}

static const struct {
	const char *from, *to;
} paths[] = {
	{ "mlx5_0", "mlx5_0" },
	{ "hns_0", "hns_0" },
	{ "mlx5_0", "hns_0" },
	{ "hns_0", "mlx5_0" },
};

START_TEST(rc_delivers_every_byte_once_and_in_order)
{
	struct flow flows[FLOWS];
	struct rig_dev *from, *to;
	struct rig_timer timer;
	unsigned int finished = 0;

	emu_start("%s", BAD_LINK);
	from = rig_open(paths[_i].from);
	to = rig_open(paths[_i].to);
	for (struct flow *flow = flows; flow < flows + FLOWS; flow++) {
		*flow = (struct flow){ .pair = open_pair(from, to, IBV_QPT_RC),
				       .seed = flow - flows };
		flow->local = (void *)flow->pair.a->buf.data;
		flow->remote = (void *)flow->pair.b->buf.data;
		rig_fill(flow->remote->readable, sizeof(flow->remote->readable), flow->seed);
		skip_to_receive(flow);
	}
	for (timer = rig_timer(rig_patience); finished < FLOWS && rig_tick(&timer);) {
		finished = 0;
		for (struct flow *flow = flows; flow < flows + FLOWS; flow++) {
			if (advance(flow))
				timer = rig_timer(rig_patience);
			finished += MIN(flow->completed, flow->next_received) == OPERATIONS / FLOWS;
		}
	}
	ck_assert_uint_eq(finished, FLOWS);
	for (struct flow *flow = flows; flow < flows + FLOWS; flow++) {
		ck_assert_uint_eq(flow->remote->counter, flow->atomics_posted);
		rig_expect_empty(flow->pair.b->recv_cq);
	}
	expect_every_fault_to_have_hit();
}
END_TEST

#define MESSAGES 3000

static uint32_t message_length(const struct rig_end *end, uint32_t number)
{
	return 1 + number * 7919 % (end->qp->qp_type == IBV_QPT_UD ? 1024 : SLOT);
}

/* Each message says what it should be. */
static void check_arrivals(struct rig_end *end, bool *arrived)
{
	size_t skip = end->qp->qp_type == IBV_QPT_UD ? RIG_GRH_SIZE : 0;
	struct memory *memory = (void *)end->buf.data;
	struct ibv_wc wc;

	while (ibv_poll_cq(end->recv_cq, 1, &wc)) {
		uint32_t number = wc.imm_data;

		expect(number <= MESSAGES && wc.byte_len == skip + message_length(end, number), &wc,
		       "length");
		rig_check_fill(memory->receives[wc.wr_id] + skip, wc.byte_len - skip, number);
		post_receive(end, wc.wr_id);
		arrived[number] = true;
	}
}

static void send_message(struct rig_end *end, uint32_t number)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, message_length(end, number));
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_SEND_WITH_IMM, &sge, 1);

	rig_fill(end->buf.data, sge.length, number);
	wr.imm_data = number;
	rig_post(end, &wr);
	rig_expect(end->cq, IBV_WC_SUCCESS);
}

static const struct {
	enum ibv_qp_type type;
	const char *from, *to;
} unreliable[] = {
	{ IBV_QPT_UC, "one", "one" },
	{ IBV_QPT_UC, "one", "two" },
	{ IBV_QPT_UD, "one", "hns_0" },
	{ IBV_QPT_UD, "hns_0", "hns_0" },
};

START_TEST(uc_and_ud_lose_whole_messages_and_deliver_no_wrong_one)
{
	static bool arrived[MESSAGES + 1];
	unsigned int count = 0;
	struct rig_pair pair;

	emu_start("--nic mlx5,name=one --nic mlx5,name=two --nic hip09 %s", BAD_LINK);
	pair = open_pair(rig_open(unreliable[_i].from), rig_open(unreliable[_i].to),
			 unreliable[_i].type);
	for (uint32_t number = 0; number < MESSAGES; number++) {
		send_message(pair.a, number);
		check_arrivals(pair.b, arrived);
	}
	for (struct rig_timer t = rig_timer(rig_patience); !arrived[MESSAGES] && rig_tick(&t);) {
		send_message(pair.a, MESSAGES);
		check_arrivals(pair.b, arrived);
	}
	ck_assert(arrived[MESSAGES]);
	for (uint32_t number = 0; number < MESSAGES; number++)
		count += arrived[number];
	ck_assert_uint_gt(count, DEPTH);
	ck_assert_uint_lt(count, MESSAGES * 97 / 100);
	expect_every_fault_to_have_hit();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lossy");

	tcase_set_timeout(ADD_ROWS(suite, rc_delivers_every_byte_once_and_in_order, paths), 300);
	ADD_ROWS(suite, uc_and_ud_lose_whole_messages_and_deliver_no_wrong_one, unreliable);
	return suite;
}
