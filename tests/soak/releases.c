/* Memory that is given up while it is registered, and whose stale key is then aimed at it. */
#include "tests/soak/soak.h"
#include "tests/soak/ways.h"

#define WRITES_IN_FLIGHT 4
#define PIECE (AREA_SIZE / WRITES_IN_FLIGHT)

/* The trial that is under way. */
static struct {
	struct worker *worker;
	struct rig_pair pair;
	unsigned int way;
	struct ibv_mr *mr;
	unsigned int in_flight;
} now;

static uint8_t owners_bytes[AREA_SIZE];

static void post_writes(const struct ibv_mr *mr)
{
	struct rig_end *end = now.pair.a;

	rig_fill(end->buf.data, AREA_SIZE, random_next(&now.worker->random));
	for (; now.in_flight < WRITES_IN_FLIGHT; now.in_flight++) {
		struct ibv_sge sge = rig_sge(&end->buf, now.in_flight * PIECE, PIECE);
		struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);

		wr.wr.rdma.rkey = mr->rkey;
		wr.wr.rdma.remote_addr = (uintptr_t)mr->addr + now.in_flight * PIECE;
		rig_post(end, &wr);
	}
}

static void await_writes(void)
{
	for (; now.in_flight; now.in_flight--) {
		struct ibv_wc wc = rig_wait(now.pair.a->cq);

		if (wc.status != IBV_WC_SUCCESS)
			rig_fail("%s: a WRITE ended with '%s'", ways[now.way].name,
				 ibv_wc_status_str(wc.status));
	}
}

static void expect_bytes(const char *what, const uint8_t *data, const uint8_t *expected)
{
	if (memcmp(data, expected, AREA_SIZE) != 0)
		rig_check_same(xasprintf("%s: %s", ways[now.way].name, what), data, expected,
			       AREA_SIZE);
}

static void expect_writes_to_land(const char *what, const struct ibv_mr *mr)
{
	post_writes(mr);
	await_writes();
	expect_bytes(what, mr->addr, now.pair.a->buf.data);
}

static struct ibv_mr *register_area(uint8_t *data)
{
	return RIG_NEW(ibv_reg_mr(now.pair.b->dev->pd, data, AREA_SIZE, RIG_ACCESS));
}

static void before(uint8_t *data, bool busy)
{
	now.mr = register_area(data);
	expect_writes_to_land("the first owner's memory", now.mr);
	if (busy)
		post_writes(now.mr);
}

static void end_trial(void)
{
	RIG_OK(ibv_dereg_mr(now.mr));
}

static void replaced(uint8_t *data)
{
	static const uint8_t zeros[AREA_SIZE];
	struct ibv_mr *fresh;

	expect_bytes("new pages", data, zeros);
	rig_fill(owners_bytes, AREA_SIZE, random_next(&now.worker->random));
	memcpy(data, owners_bytes, AREA_SIZE);
	await_writes();
	fresh = register_area(data);
	post_writes(now.mr);
	await_writes();
	expect_bytes("the new owner's memory", data, owners_bytes);
	end_trial();
	expect_writes_to_land("the new owner's region", fresh);
	RIG_OK(ibv_dereg_mr(fresh));
	now.worker->tallies[now.way]++;
}

static void kept(uint8_t *data)
{
	await_writes();
	expect_bytes("WRITEs during the call", data, now.pair.a->buf.data);
	expect_writes_to_land("WRITEs after the call", now.mr);
	end_trial();
	now.worker->tallies[now.way]++;
}

static void open_releases(struct worker *worker)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	ways_prepare();
	config.buf_size = AREA_SIZE;
	worker_tune(worker, &config.attr);
	now.worker = worker;
	now.pair = rig_pair(rig_open(worker->from), rig_open(worker->to), &config);
}

/* A trial that is abandoned does not count. */
static uint64_t release_one(struct worker *worker)
{
	static const struct trial trial = { before, replaced, kept, end_trial };
	uint64_t tally;

	now.way = (now.way + 1) % way_count;
	tally = worker->tallies[now.way];
	ways[now.way].run(&ways[now.way], &trial);
	return worker->tallies[now.way] - tally;
}

static const char *tally_name(unsigned int index)
{
	return index < way_count ? ways[index].name : NULL;
}

const struct activity releases = {
	.name = "releases",
	.variable = "SOAK_RELEASES",
	.count = 5000,
	.open = open_releases,
	.step = release_one,
	.tally_name = tally_name,
};
