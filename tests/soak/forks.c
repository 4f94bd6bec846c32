/* Children of a process whose other threads have work in flight. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/soak/stream.h"

/* Set for a new image, to the address at which the old one had its registered buffer. */
#define OLD_BUFFER_ENV "SOAK_OLD_BUFFER"
#define WATCH_TIME (20 * MSEC)

static struct rig_dev *dev;
static char *const true_argv[] = { "true", NULL };

/* A new image takes its place here, as early as it can and instead of main(). */
__attribute__((constructor)) static void be_new_image(void)
{
	const char *text = getenv(OLD_BUFFER_ENV);
	const uint8_t *data;

	if (!text)
		return;
	data = mmap((void *)(uintptr_t)strtoull(text, NULL, 0), STREAM_BUFFER,
		    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
		    0);
	/* Now and then the image has something of its own there. */
	if (data == MAP_FAILED)
		_exit(errno != EEXIST);
	usleep(WATCH_TIME / USEC);
	for (size_t i = 0; i < STREAM_BUFFER; i++)
		if (data[i])
			_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}

static void reap(pid_t pid)
{
	int status = -1;

	if (pid < 0 || waitpid(pid, &status, 0) != pid || status)
		rig_fail("a child ended with wait status 0x%x", status);
}

static void fork_and_exit(struct worker *worker)
{
	pid_t pid = fork();

	if (!pid)
		_exit(EXIT_SUCCESS);
	reap(pid);
}

static void fork_and_exec(struct worker *worker)
{
	pid_t pid = fork();

	if (!pid) {
		execvp(true_argv[0], true_argv);
		_exit(EXIT_FAILURE);
	}
	reap(pid);
}

static void vfork_and_exec(struct worker *worker)
{
	char *path = xasprintf("/sys/class/infiniband/%s/ports/1/state", worker->from);
	pid_t pid = vfork(); // NOLINT(*vfork*)

	if (!pid) {
		if (open(path, O_RDONLY) >= 0) // NOLINT(*Vfork*)
			execvp(true_argv[0], true_argv);
		_exit(EXIT_FAILURE);
	}
	reap(pid);
	free(path);
}

static void spawn(struct worker *worker)
{
	pid_t pid;

	RIG_OK(posix_spawnp(&pid, true_argv[0], NULL, NULL, true_argv, environ));
	reap(pid);
}

static void exec_in_stream(struct rig_end *end, int socket, bool raw)
{
	char *const argv[] = { "soak", NULL };
	char *const envp[] = { xasprintf(OLD_BUFFER_ENV "=%p", (void *)end->buf.data), NULL };

	stream_join(end, socket);
	stream_run(end, -1, MSEC);
	if (raw)
		syscall(SYS_execve, "/proc/self/exe", argv, envp);
	else
		execve("/proc/self/exe", argv, envp);
	rig_fail("execve: %s", strerror(errno));
}

static void exec_by_libc(struct rig_end *end, int socket)
{
	exec_in_stream(end, socket, false);
}

static void exec_raw(struct rig_end *end, int socket)
{
	exec_in_stream(end, socket, true);
}

/* The new image inherits the socket, which therefore becomes readable when that has ended. */
static void write_through_exec(struct worker *worker, void (*child)(struct rig_end *, int))
{
	struct peer peer = stream_start(worker, dev, child);
	int status;

	stream_run(peer.end, peer.socket, rig_patience);
	status = peer_reap(&peer);
	if (status)
		rig_fail("a new image was written to, or failed: wait status 0x%x", status);
	stream_stop(peer.end);
}

static void write_through_libc_exec(struct worker *worker)
{
	write_through_exec(worker, exec_by_libc);
}

static void write_through_raw_exec(struct worker *worker)
{
	write_through_exec(worker, exec_raw);
}

static const struct {
	const char *name;
	void (*run)(struct worker *worker);
} kinds[] = {
	{ "fork and exit", fork_and_exit },
	{ "fork and exec", fork_and_exec },
	{ "vfork, open a port's state and exec", vfork_and_exec },
	{ "posix_spawn", spawn },
	{ "exec under a stream of WRITEs", write_through_libc_exec },
	{ "raw exec under a stream of WRITEs", write_through_raw_exec },
};

static void open_forks(struct worker *worker)
{
	dev = rig_open(worker->from);
}

static uint64_t fork_one(struct worker *worker)
{
	size_t kind = worker->done % ARRAY_SIZE(kinds);

	kinds[kind].run(worker);
	worker->tallies[kind]++;
	return 1;
}

static const char *tally_name(unsigned int index)
{
	return index < ARRAY_SIZE(kinds) ? kinds[index].name : NULL;
}

const struct activity forks = {
	.name = "forks",
	.variable = "SOAK_FORKS",
	.count = 1000,
	.open = open_forks,
	.step = fork_one,
	.tally_name = tally_name,
};
