/*
 * Random work in both directions of an RC connection, under random fault schedules, against a
 * model that executes each request once and in order.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/support/sim.h"
#include "tests/support/test.h"

#define REQUESTS 24
#define MAX_LENGTH 6000
#define TARGET_SIZE 8192 /* small, so that requests overlap and their order matters */

/* One direction's memory, at the same addresses in the requester's NIC and the responder's. */
struct area {
	uint8_t buffers[REQUESTS][MAX_LENGTH];
	uint8_t receives[REQUESTS][MAX_LENGTH];
	uint8_t target[TARGET_SIZE];
};

struct request {
	enum wr_opcode opcode;
	uint32_t length, offset;
	bool signaled;
};

struct direction {
	struct sim_qp *from, *to;
	uint64_t base;
	struct area model;
	struct request requests[REQUESTS];
	uint32_t posted, receives_posted;
	bool reading; /* a READ has been posted since the last fence */
};

static uint64_t seed, state;

#define EXPECT(condition) \
	((condition) ? (void)0 : ck_abort_msg("seed %" PRIu64 ": not %s", seed, #condition))

static uint32_t below(uint32_t bound)
{
	return random_next(&state) % bound;
}

static struct area *area_in(const struct sim_qp *qp, const struct direction *d)
{
	return (struct area *)(qp->sim->memory + d->base);
}

static void fill(uint8_t *model, uint8_t *real, size_t length)
{
	uint64_t word = 0;

	for (size_t i = 0; i < length; i++, word >>= 8)
		model[i] = real[i] = word = i % 8 ? word : random_next(&state);
}

static bool takes_receive(enum wr_opcode opcode)
{
	return opcode == WR_SEND || opcode == WR_SEND_IMM || opcode == WR_WRITE_IMM;
}

static uint32_t receives_before(const struct direction *d, uint32_t end)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < end; i++)
		count += takes_receive(d->requests[i].opcode);
	return count;
}

/* The reference model. */
static void execute(struct direction *d, const struct request *request, const struct send_wr *wr)
{
	uint8_t *buffer = d->model.buffers[wr->index], *target = d->model.target + request->offset;
	uint64_t value;

	memcpy(&value, target, sizeof(value));
	switch (request->opcode) {
	case WR_SEND:
	case WR_SEND_IMM:
		memcpy(d->model.receives[receives_before(d, wr->index)], buffer, request->length);
		break;
	case WR_WRITE:
	case WR_WRITE_IMM:
		memcpy(target, buffer, request->length);
		break;
	case WR_READ:
		memcpy(buffer, target, request->length);
		break;
	default:
		memcpy(buffer, &value, sizeof(value));
		if (request->opcode == WR_FETCH_ADD)
			value += wr->swap_add;
		else if (value == wr->compare)
			value = wr->swap_add;
		memcpy(target, &value, sizeof(value));
	}
}

static struct request draw_request(uint32_t mtu)
{
	static const enum wr_opcode kinds[] = { WR_SEND, WR_SEND_IMM, WR_WRITE,	   WR_WRITE_IMM,
						WR_READ, WR_READ,     WR_CMP_SWAP, WR_FETCH_ADD };
	struct request request = { .opcode = kinds[below(ARRAY_SIZE(kinds))] };
	uint32_t near_mtu = mtu - 1 + below(3), any = below(MAX_LENGTH + 1);
	uint32_t lengths[] = { 0, 1 + any % 64, near_mtu, any, any };

	request.length = lengths[below(ARRAY_SIZE(lengths))];
	request.offset = below(TARGET_SIZE - MAX_LENGTH);
	request.signaled = below(2);
	if (request.opcode >= WR_CMP_SWAP) {
		request.length = sizeof(uint64_t);
		request.offset = 1024 + 8 * below(2);
	}
	return request;
}

static void post_request(struct direction *d)
{
	uint32_t index = d->posted++;
	struct request *request = &d->requests[index];
	struct send_wr *wr;

	*request = draw_request(d->from->qp.attr.mtu);
	request->signaled |= d->posted == REQUESTS;
	wr = sim_wr(d->from, request->opcode, d->base + offsetof(struct area, buffers[index]),
		    request->length);
	wr->index = wr->imm = index;
	wr->flags = request->signaled ? WR_SIGNALED : 0;
	wr->rkey = d->to->sim->region->key;
	wr->remote_addr = d->base + offsetof(struct area, target) + request->offset;
	wr->swap_add = random_next(&state);
	if (below(2))
		memcpy(&wr->compare, d->model.target + request->offset, sizeof(wr->compare));
	/* Without a fence, a READ may see what a later request writes. */
	if (d->reading && request->opcode >= WR_WRITE && request->opcode != WR_READ) {
		wr->flags |= WR_FENCE;
		d->reading = false;
	}
	d->reading |= request->opcode == WR_READ;
	fill(d->model.buffers[index], area_in(d->from, d)->buffers[index], request->length);
	execute(d, request, wr);
	sim_post(d->from, wr);
}

static void post_receive(struct direction *d)
{
	uint32_t index = d->receives_posted++;

	sim_post_recv(d->to, d->base + offsetof(struct area, receives[index]), MAX_LENGTH);
}

static void add_faults(struct sim *sim)
{
	static const char *const chancy[] = { "drop", "duplicate", "reorder", "corrupt", "rnr" };
	static const char *const late[] = { "delay", "late_completion", "late_read",
					    "late_placement" };
	static const char *const kinds[] = { "send", "write",  "read",	    "read_response",
					     "ack",  "atomic", "atomic_ack" };

	for (size_t i = 0; i < ARRAY_SIZE(chancy); i++)
		if (below(2))
			sim_fault(sim, "%s=%u%%", chancy[i], below(9));
	for (size_t i = 0; i < ARRAY_SIZE(late); i++)
		if (!below(4))
			sim_fault(sim, "%s=%uus,jitter=20us", late[i], 20 + below(200));
	for (uint32_t rules = below(4); rules; rules--) {
		const char *fault = chancy[below(4)], *kind = kinds[below(ARRAY_SIZE(kinds))];
		uint32_t nth = 1 + below(8);

		sim_fault(sim, "%s,opcode=%s,nth=%u,count=%u", fault, kind, nth, 1 + below(2));
	}
	if (!below(8))
		sim_fault(sim, "reorder=5%%,by=%uus", 1 + below(20000));
	if (!below(8))
		sim_fault(sim, "rate=%uMbit", 100 + below(1000));
	if (!below(8))
		sim_fault(sim, "port=down,nth=%u,for=3ms", 1 + below(50));
}

/* Returns how many requests are known to have succeeded. */
static uint32_t check_sends(const struct direction *d)
{
	const struct completion *entry = d->from->sent.entries;
	const struct completion *end = entry + d->from->sent.cq.producer;
	uint32_t index = 0;

	for (; entry < end && !entry->status; entry++, index++) {
		while (index < REQUESTS && !d->requests[index].signaled)
			index++;
		EXPECT(entry->index == index);
	}
	if (entry == end) {
		EXPECT(index == REQUESTS);
		return REQUESTS;
	}
	/* Eight losses in a row do happen. Nothing else may end a connection. */
	EXPECT(entry->status == IBV_WC_RETRY_EXC_ERR || entry->status == IBV_WC_WR_FLUSH_ERR);
	EXPECT(d->from->sim->nic->counters[COUNTER_req_transport_retries_exceeded]);
	EXPECT(entry->index + (end - entry) == REQUESTS);
	return entry->index;
}

static void check_receives(const struct direction *d, uint32_t succeeded)
{
	const struct completion *entry = d->to->received.entries;
	uint32_t count = 0;

	for (uint32_t i = 0; i < REQUESTS; i++) {
		const struct request *request = &d->requests[i];

		if (!takes_receive(request->opcode))
			continue;
		if (count == d->to->received.cq.producer || entry->status) {
			EXPECT(i >= succeeded);
			return;
		}
		EXPECT(entry->opcode == request->opcode && entry->byte_len == request->length);
		EXPECT(request->opcode == WR_SEND || entry->imm == i);
		EXPECT(!memcmp(area_in(d->to, d)->receives[count], d->model.receives[count],
			       MAX_LENGTH));
		entry++;
		count++;
	}
	EXPECT(count == d->to->received.cq.producer || entry->status == IBV_WC_WR_FLUSH_ERR);
}

/* False if the connection broke. */
static bool check_direction(const struct direction *d)
{
	uint32_t succeeded = check_sends(d);

	check_receives(d, succeeded);
	EXPECT(!memcmp(area_in(d->from, d)->buffers, d->model.buffers,
		       succeeded * sizeof(d->model.buffers[0])));
	EXPECT(succeeded < REQUESTS ||
	       !memcmp(area_in(d->to, d)->target, d->model.target, TARGET_SIZE));
	return succeeded == REQUESTS;
}

static struct sim_qp *draw_qp(struct sim *sim, uint32_t mtu, uint8_t reads)
{
	struct sim_qp *qp = sim_qp(sim, QP_RC);
	struct qp_attr *attr = &qp->qp.attr;

	attr->mtu = mtu;
	attr->max_rd_atomic = attr->max_dest_rd_atomic = reads;
	attr->sq_psn = below(2) ? PSN_MASK - below(100) : below(PSN_MASK);
	attr->timeout = 10 + below(4);
	attr->min_rnr_timer = 1 + below(16);
	return qp;
}

static void drive(struct direction *directions, struct sim *a, struct sim *b)
{
	for (uint32_t left = 4 * REQUESTS; left;) {
		struct direction *d = &directions[below(2)];
		bool request = below(2);

		if ((request ? d->posted : d->receives_posted) == REQUESTS)
			continue;
		if (request)
			post_request(d);
		else
			post_receive(d);
		left--;
		if (!below(8))
			sim_run(a, b, sim_now + below(500) * USEC);
	}
	sim_run(a, b, sim_now + 60 * SEC);
}

static bool run_schedule(bool two_nics)
{
	/* Its window is a few packets, so that long READs are cut up. */
	struct link_config link = { .mtu = 4096, .socket_buffer = 48 * KiB, .offline = !two_nics };
	struct sim *a = sim_new(seed, &link), *b = two_nics ? sim_new(~seed, &link) : NULL;
	uint32_t mtu = 256 << below(5), reads = 1 << below(5);
	struct sim_qp *first = draw_qp(a, mtu, reads), *second = draw_qp(b ?: a, mtu, reads);
	struct direction *directions = xzalloc(2 * sizeof(*directions));
	bool whole;

	for (int i = 0; i < 2; i++) {
		struct direction *d = &directions[i];

		d->from = i ? second : first;
		d->to = i ? first : second;
		d->base = SIM_GUARD + i * sizeof(struct area);
		fill(d->model.target, area_in(d->to, d)->target, TARGET_SIZE);
	}
	sim_connect(first, second);
	add_faults(a);
	if (b)
		add_faults(b);
	drive(directions, a, b);
	whole = check_direction(&directions[0]);
	whole &= check_direction(&directions[1]);
	free(directions);
	sim_free(a);
	if (b)
		sim_free(b);
	return whole;
}

static const struct {
	bool two_nics;
	unsigned int schedules;
} runs[] = { { false, 3000 }, { true, 1000 } };

START_TEST(transport_matches_the_model)
{
	unsigned int broken = 0;

	for (seed = 0; seed < runs[_i].schedules; seed++) {
		state = seed;
		sim_now = SEC;
		broken += !run_schedule(runs[_i].two_nics);
	}
	printf("# %u of %u connections ran out of retries\n", broken, runs[_i].schedules);
	ck_assert_uint_le(broken, runs[_i].schedules / 100);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("simulation");

	tcase_set_timeout(ADD_ROWS(suite, transport_matches_the_model, runs), 300);
	return suite;
}
