/* Starts the activities, keeps them in step, and watches the daemon. See docs/testing.md. */
#include "tests/soak/soak.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/emu/peer.h"
#include "tests/soak/footprint.h"
#include "util/parse.h"

#define NICS "--nic mlx5,mtu=4096 --nic hns,mtu=4096"
#define BAD_LINK \
	"--fault drop=0.2% --fault reorder=0.1% --fault duplicate=0.2% --fault corrupt=0.1%"
#define DIRECTIONS 2
/* A kill is mostly waiting, so several go on at a time. */
#define KILLERS 8
#define WORKERS (KILLS * DIRECTIONS + KILLERS)

/* Progress is counted in slices of a quota. The warm-up is one round more. */
#define ROUNDS 10
#define ROUND_SLICES UINT64_C(100)
#define SLICES (ROUNDS * ROUND_SLICES)
/* No worker gets further ahead of the slowest, so all of them are at work until the end. */
#define MAX_LEAD 25
#define PAUSE (10 * MSEC)
#define MAX_STALL (120 * SEC)

enum {
	TRAFFIC,
	RELEASES,
	FORKS,
	KILLS,
	ACTIVITIES
};

static const struct activity *const activities[ACTIVITIES] = {
	[TRAFFIC] = &traffic,
	[RELEASES] = &releases,
	[FORKS] = &forks,
	[KILLS] = &kills,
};

static struct board {
	_Atomic uint64_t allowed_slices;
	struct worker workers[WORKERS]; /* by activity, and then in alternating directions */
} * board;

/* The killers, and for each direction a survivor that does all else. */
static pid_t processes[DIRECTIONS + KILLERS];

static uint8_t ack_timeout;

static int worker_count(int activity)
{
	return activity == KILLS ? KILLERS : DIRECTIONS;
}

static struct worker *worker_of(int activity, int index)
{
	return &board->workers[activity * DIRECTIONS + index];
}

void worker_tune(struct worker *worker, struct ibv_qp_attr *attr)
{
	attr->timeout = ack_timeout;
	attr->sq_psn = attr->rq_psn = worker_random(worker, 1 << 24);
}

static uint64_t setting(const char *variable, uint64_t fallback)
{
	const char *text = getenv(variable);
	uint64_t value = fallback;

	if (text && (!parse_number(text, &value) || !value))
		rig_fail("%s is '%s', and must be a positive number", variable, text);
	return value;
}

static void pause_briefly(void)
{
	usleep(PAUSE / USEC);
}

static uint64_t slices_done(const struct worker *worker)
{
	return worker->done * SLICES / worker->quota;
}

static void take_step(const struct activity *activity, struct worker *worker)
{
	uint64_t done = worker->done + activity->step(worker);
	bool is_last = done * SLICES / worker->quota >= ROUND_SLICES + SLICES;

	if (is_last && activity->finish)
		activity->finish(worker);
	worker->done = done;
}

static _Noreturn void run_worker(int activity, int index)
{
	struct worker *worker = worker_of(activity, index);

	activities[activity]->open(worker);
	worker->ready = true;
	for (;;) {
		if (slices_done(worker) < board->allowed_slices)
			take_step(activities[activity], worker);
		else
			pause_briefly();
	}
}

static void *run_traffic(void *direction)
{
	run_worker(TRAFFIC, *(int *)direction);
}

static void *run_forks(void *direction)
{
	run_worker(FORKS, *(int *)direction);
}

/* The releases get the main thread, whose heap is the one that brk() moves. */
static void run_survivor(int direction)
{
	pthread_t thread;

	RIG_OK(pthread_create(&thread, NULL, run_traffic, &direction));
	RIG_OK(pthread_create(&thread, NULL, run_forks, &direction));
	run_worker(RELEASES, direction);
}

/* This process stays small, so that its many forks are cheap. */
static void run_killer(int index)
{
	run_worker(KILLS, index);
}

static pid_t start_process(void (*run)(int index), int index)
{
	pid_t pid = fork();

	ck_assert_int_ge(pid, 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run(index);
	}
	return pid;
}

static void start_workers(uint64_t seed)
{
	static const char *const nics[DIRECTIONS] = { "mlx5_0", "hns_0" };

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	ck_assert_ptr_ne(board, MAP_FAILED);
	for (int i = 0; i < ACTIVITIES; i++) {
		uint64_t count = setting(activities[i]->variable, activities[i]->count);

		for (int j = 0; j < worker_count(i); j++)
			*worker_of(i, j) = (struct worker){
				.from = nics[j % DIRECTIONS],
				.to = nics[(j + 1) % DIRECTIONS],
				.random = random_next(&seed),
				.quota = howmany(count, worker_count(i)),
			};
	}
	for (int i = 0; i < DIRECTIONS; i++)
		processes[i] = start_process(run_survivor, i);
	for (int i = 0; i < KILLERS; i++)
		processes[DIRECTIONS + i] = start_process(run_killer, i);
}

struct progress {
	bool ready;
	uint64_t slices; /* of the slowest worker */
	const char *slowest;
};

static struct progress read_progress(void)
{
	struct progress progress = { .ready = true, .slices = UINT64_MAX };

	for (int i = 0; i < ACTIVITIES; i++) {
		for (int j = 0; j < worker_count(i); j++) {
			const struct worker *worker = worker_of(i, j);
			uint64_t slices = slices_done(worker);

			progress.ready &= worker->ready;
			if (slices < progress.slices) {
				progress.slices = slices;
				progress.slowest = activities[i]->name;
			}
		}
	}
	return progress;
}

/* Returns with every worker at rest. */
static void run_until(uint64_t slices)
{
	uint64_t last_advance = monotonic_now();

	for (;; pause_briefly()) {
		struct progress progress = read_progress();
		uint64_t allowed = MIN(progress.slices + MAX_LEAD, slices);
		int status;
		pid_t ended = waitpid(-1, &status, WNOHANG);

		if (ended)
			rig_fail("%s ended with wait status 0x%x",
				 ended == emu_pid() ? "the daemon" : "a client", status);
		if (progress.slices >= slices)
			return;
		/* A fork while another thread opens a device would copy libibverbs' lock, held. */
		if (progress.ready && allowed > board->allowed_slices) {
			board->allowed_slices = allowed;
			last_advance = monotonic_now();
		}
		if (monotonic_now() - last_advance > MAX_STALL)
			rig_fail("the %s have stalled", progress.slowest);
	}
}

static void report_activity(int index)
{
	const struct activity *activity = activities[index];
	uint64_t done = 0, tallies[MAX_TALLIES] = {};
	const char *name;

	for (int i = 0; i < worker_count(index); i++) {
		done += worker_of(index, i)->done;
		for (int j = 0; j < MAX_TALLIES; j++)
			tallies[j] += worker_of(index, i)->tallies[j];
	}
	printf("# %" PRIu64 " %s, the warm-up included\n", done, activity->name);
	for (unsigned int i = 0; (name = activity->tally_name(i)); i++) {
		printf("# %12" PRIu64 " %s\n", tallies[i], name);
		ck_assert_msg(tallies[i], "the %s never came to '%s'", activity->name, name);
	}
}

static void report_faults(void)
{
	json_t *rule, *rules = json_object_get(emu_json("fault --json"), "rules");
	size_t i;

	ck_assert_uint_gt(json_array_size(rules), 0);
	json_array_foreach(rules, i, rule) {
		const char *text = json_string_value(json_object_get(rule, "rule"));
		json_int_t hits = json_integer_value(json_object_get(rule, "hits"));

		printf("# %s on %s hit %lld of %lld packets\n", text,
		       json_string_value(json_object_get(rule, "nic")), hits,
		       json_integer_value(json_object_get(rule, "seen")));
		ck_assert_msg(hits, "%s hit no packet", text);
	}
}

static void stop_workers(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(processes); i++) {
		int status;

		RIG_OK(kill(processes[i], SIGKILL));
		ck_assert_int_eq(waitpid(processes[i], &status, 0), processes[i]);
		ck_assert_int_eq(status, SIGKILL);
	}
	await_objects("qps", 0);
	await_objects("cqs", 0);
	await_objects("mrs", 0);
}

START_TEST(no_byte_is_wrong_and_the_daemon_does_not_grow)
{
	uint64_t seed = setting("SOAK_SEED", 1), start = monotonic_now();
	struct footprint warm, now;

	/* Chunks in a thread's cache would count as allocated. */
	setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", true);
	emu_start(NICS " --quiet --log soak.log --seed %" PRIu64 " %s", seed, BAD_LINK);
	unsetenv("GLIBC_TUNABLES");
	ack_timeout = MIN(setting("SOAK_ACK_TIMEOUT", 14), 31);
	start_workers(seed);
	run_until(ROUND_SLICES);
	warm = footprint_at_rest();
	footprint_print_heading();
	footprint_print(0, monotonic_now() - start, &warm);
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		run_until((round + 1) * ROUND_SLICES);
		now = footprint_at_rest();
		footprint_print(round, monotonic_now() - start, &now);
	}
	for (int i = 0; i < ACTIVITIES; i++)
		report_activity(i);
	report_faults();
	footprint_expect_no_growth(&warm, &now);
	stop_workers();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("soak");

	/* Its length is the user's choice, and run_until() notices a stall. */
	tcase_set_timeout(ADD_TEST(suite, no_byte_is_wrong_and_the_daemon_does_not_grow), 0);
	return suite;
}
