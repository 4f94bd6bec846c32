/* Operations of every kind, whose completions, bytes and guard bytes the flows predict and check.
 */
#include <sched.h>

#include "tests/soak/soak.h"
#include "tools/regress/flow.h"

#define FLOWS 48
#define DEPTH 64
#define MAX_RUN 32
#define BATCH_ROOM (24 * KiB)
#define LONG_KINDS 3
#define LONG_EVERY 100000
#define LONG_MIN_LENGTH (2 * MiB)
#define LONG_MAX_LENGTH (5 * MiB)

enum {
	SENDS,
	WRITES,
	READS,
	ATOMICS,
	LONG_SENDS,
	LONG_WRITES,
	LONG_READS,
	BYTES,
	TALLIES
};

static struct flow *flows[FLOWS], *long_flow;
static uint64_t long_count;

static struct flow *open_flow(struct worker *worker, struct rig_dev *from, struct rig_dev *to,
			      const struct setup *setup)
{
	struct flow *flow = flow_open(from, to, setup);

	flow->random = random_next(&worker->random);
	flow->batch = DEPTH;
	worker_tune(worker, &flow->from->end->config.attr);
	flow->to->end->config.attr = flow->from->end->config.attr;
	flow_reset(flow);
	return flow;
}

/* The daemon starts a thread for each CPU that posts, and that must not pass for growth later. */
static void post_from_every_cpu(void)
{
	cpu_set_t allowed, one;

	RIG_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		RIG_OK(sched_setaffinity(0, sizeof(one), &one));
		flow_mix(flows[0], 1);
		flow_finish(flows[0]);
	}
	RIG_OK(sched_setaffinity(0, sizeof(allowed), &allowed));
}

static void open_traffic(struct worker *worker)
{
	struct rig_dev *from = rig_open(worker->from), *to = rig_open(worker->to);
	struct setup setup = setup_defaults(IBV_QPT_RC, POST_SEND);

	setup.cap.max_send_wr = setup.cap.max_recv_wr = DEPTH;
	setup.cap.max_send_sge = setup.cap.max_recv_sge = 3;
	setup.memory = 2 * BATCH_ROOM;
	for (int i = 0; i < FLOWS; i++) {
		setup.mtu = i % 2 ? IBV_MTU_1024 : IBV_MTU_256;
		setup.srq = i % 3 == 0;
		flows[i] = open_flow(worker, from, to, &setup);
	}
	setup = setup_defaults(IBV_QPT_RC, POST_SEND);
	setup.memory = LONG_MAX_LENGTH + 64 * KiB;
	long_flow = open_flow(worker, from, to, &setup);
	post_from_every_cpu();
}

static int tally_of(enum ibv_wr_opcode opcode)
{
	if (opcode_is_send(opcode))
		return SENDS;
	if (opcode_is_atomic(opcode))
		return ATOMICS;
	return opcode == IBV_WR_RDMA_READ ? READS : WRITES;
}

/* The source gets new bytes, so that a transfer which did nothing cannot look right. */
static void add(struct worker *worker, struct flow *flow, struct flow_request request)
{
	struct job *job = flow_add(flow, request);

	if (request.opcode == IBV_WR_RDMA_READ) {
		arena_scribble(&flow->to->arena, &job->remote);
	} else {
		for (int i = 0; i < job->wr.num_sge; i++)
			arena_scribble(&flow->from->arena, &job->wr.sg_list[i]);
	}
	worker->tallies[tally_of(request.opcode)]++;
	worker->tallies[BYTES] += request.length;
}

/* Packets of one size share a system call, so runs of like requests make the soak far cheaper. */
static void add_runs(struct worker *worker, struct flow *flow, uint32_t count)
{
	while (count) {
		struct flow_request request = flow_any(flow, NULL);
		uint32_t longest = request.length > flow_mtu(flow) / 2 ? 2 : MAX_RUN;
		uint32_t run = flow_random(flow, 1, longest);

		for (; run && count; run--, count--) {
			add(worker, flow, request);
			request.flags &= ~IBV_SEND_FENCE;
		}
	}
}

static void post_long(struct worker *worker)
{
	static const struct flow_operation kinds[LONG_KINDS] = {
		{ .opcode = IBV_WR_SEND },
		{ .opcode = IBV_WR_RDMA_WRITE },
		{ .opcode = IBV_WR_RDMA_READ },
	};
	size_t kind = long_count++ % LONG_KINDS;
	uint32_t length = flow_random(long_flow, LONG_MIN_LENGTH, LONG_MAX_LENGTH);

	add(worker, long_flow, flow_largest(long_flow, &kinds[kind], length));
	flow_post(long_flow);
	worker->tallies[LONG_SENDS + kind]++;
}

static void check_all_memory(struct flow *flow)
{
	arena_recycle(&flow->from->arena);
	arena_recycle(&flow->to->arena);
	rig_expect_empty(flow->from->end->cq);
	rig_expect_empty(flow->to->end->recv_cq);
}

/* A flow that ran out of memory within a batch would wait for that alone. */
static void make_room(struct flow *flow)
{
	if (!arena_has_room(&flow->from->arena, BATCH_ROOM, 0) ||
	    !arena_has_room(&flow->to->arena, BATCH_ROOM, 0))
		check_all_memory(flow);
}

/* Every flow has a batch in flight before the first is waited for. */
static uint64_t run_batches(struct worker *worker)
{
	uint64_t count = 0;

	if (long_count < LONG_KINDS || worker->done >= long_count * LONG_EVERY) {
		post_long(worker);
		count++;
	}
	for (int i = 0; i < FLOWS; i++) {
		uint32_t batch = flow_random(flows[i], DEPTH / 2, DEPTH);

		make_room(flows[i]);
		add_runs(worker, flows[i], batch);
		flow_post(flows[i]);
		count += batch;
	}
	for (int i = 0; i < FLOWS; i++)
		flow_finish(flows[i]);
	flow_finish(long_flow);
	return count;
}

static void finish_traffic(struct worker *worker)
{
	for (int i = 0; i < FLOWS; i++)
		check_all_memory(flows[i]);
	check_all_memory(long_flow);
}

static const char *tally_name(unsigned int index)
{
	static const char *const names[TALLIES + 1] = {
		[SENDS] = "SENDs",
		[WRITES] = "WRITEs",
		[READS] = "READs",
		[ATOMICS] = "atomics",
		[LONG_SENDS] = "SENDs of 2 to 5 MiB",
		[LONG_WRITES] = "WRITEs of 2 to 5 MiB",
		[LONG_READS] = "READs of 2 to 5 MiB",
		[BYTES] = "bytes",
	};

	return names[index];
}

const struct activity traffic = {
	.name = "operations",
	.variable = "SOAK_OPERATIONS",
	.count = 10000000,
	.open = open_traffic,
	.step = run_batches,
	.finish = finish_traffic,
	.tally_name = tally_name,
};
