/* Clients that are killed while they set up, move data or tear down. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/soak/stream.h"

/* The kill comes up to this long after the victim has reached the stage that was drawn. */
#define MAX_DELAY (1500 * USEC)

enum stage {
	OPENING,
	CREATING,
	CONNECTING,
	SENDING,
	DESTROYING,
	ALONE_STAGES
};
enum {
	STREAMING = ALONE_STAGES,
	TALLIES
};

static struct rig_dev *dev;
/* Where the victim is, in memory that it shares with the killer. */
static _Atomic int *stage;

struct victim {
	int socket;
	enum stage fatal;
};

static void enter(const struct victim *victim, enum stage next)
{
	*stage = next;
	if (next == victim->fatal)
		peer_signal(victim->socket);
}

/* The last SEND finds no receive, so the QPs are never idle. */
static void send_some(struct rig_pair pair)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };

	rig_post_recv(pair.b, 0, 0, 16 * KiB);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		rig_post_op(pair.a, opcodes[i], 16 * KiB);
	rig_post_op(pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t));
	rig_post_op(pair.a, IBV_WR_SEND, 1);
	for (size_t i = 0; i <= ARRAY_SIZE(opcodes); i++)
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}

static void live_once(struct worker *worker, const struct victim *victim, struct rig_config config)
{
	static const struct rig_kind *const kinds[] = { &rig_kinds[RIG_PD], &rig_kinds[RIG_MR],
							&rig_kinds[RIG_CQ], &rig_kinds[RIG_SRQ] };
	struct rig_dev *from, *to;
	void *objects[ARRAY_SIZE(kinds)];
	struct rig_pair pair;

	enter(victim, OPENING);
	from = rig_open(worker->from);
	to = rig_open(worker->to);
	enter(victim, CREATING);
	RIG_NEW(ibv_create_comp_channel(from->context));
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		objects[i] = rig_new(kinds[i]->make(from), kinds[i]->name);
	pair = (struct rig_pair){ rig_end(from, &config), rig_end(to, &config) };
	enter(victim, CONNECTING);
	rig_connect(pair.a, pair.b);
	enter(victim, SENDING);
	send_some(pair);
	enter(victim, DESTROYING);
	/* This leaves the daemon with copies of pages to free. */
	RIG_OK(munmap(pair.b->buf.data, pair.b->buf.size));
	rig_end_destroy(pair.a);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		rig_ok(kinds[i]->destroy(objects[i]), kinds[i]->name);
	RIG_OK(ibv_close_device(to->context));
	RIG_OK(ibv_close_device(from->context));
}

static void kill_and_reap(const struct peer *peer)
{
	int status;

	RIG_OK(kill(peer->pid, SIGKILL));
	status = peer_reap(peer);
	if (status != SIGKILL)
		rig_fail("a client ended by itself, with wait status 0x%x", status);
}

static void kill_alone(struct worker *worker, enum stage fatal, uint64_t delay)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct peer peer;
	int ends[2];

	worker_tune(worker, &config.attr);
	RIG_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	peer = (struct peer){ .pid = fork(), .socket = ends[0] };
	RIG_OK(peer.pid < 0 ? -1 : 0);
	if (!peer.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		live_once(worker, &(struct victim){ ends[1], fatal }, config);
		pause();
	}
	close(ends[1]);
	peer_await(peer.socket);
	usleep(delay / USEC);
	kill_and_reap(&peer);
	worker->tallies[*stage]++;
}

static void stream_for_ever(struct rig_end *end, int socket)
{
	stream_join(end, socket);
	stream_run(end, -1, NEVER);
}

static void kill_connected(struct worker *worker, uint64_t delay)
{
	struct peer peer = stream_start(worker, dev, stream_for_ever);

	stream_run(peer.end, -1, delay);
	kill_and_reap(&peer);
	stream_stop(peer.end);
	worker->tallies[STREAMING]++;
}

static void open_kills(struct worker *worker)
{
	dev = rig_open(worker->from);
	stage = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	ck_assert_ptr_ne(stage, MAP_FAILED);
}

static uint64_t kill_one(struct worker *worker)
{
	/* Short delays are the likelier, as some stages are short. */
	uint64_t delay = worker_random(worker, MAX_DELAY >> worker_random(worker, 4));

	if (worker_random(worker, 3))
		kill_alone(worker, worker_random(worker, ALONE_STAGES), delay);
	else
		kill_connected(worker, delay);
	return 1;
}

static const char *tally_name(unsigned int index)
{
	static const char *const names[TALLIES + 1] = {
		[OPENING] = "while opening devices",
		[CREATING] = "while creating objects",
		[CONNECTING] = "while connecting",
		[SENDING] = "in traffic with itself",
		[DESTROYING] = "during or after teardown",
		[STREAMING] = "in traffic with a survivor",
	};

	return names[index];
}

const struct activity kills = {
	.name = "kills",
	.variable = "SOAK_KILLS",
	.count = 10000,
	.open = open_kills,
	.step = kill_one,
	.tally_name = tally_name,
};
