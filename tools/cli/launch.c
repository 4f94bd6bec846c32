/* The process that a daemon runs in. */
#include "tools/cli/launch.h"

#include <dirent.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "emu/faults.h"
#include "tools/cli/client.h"
#include "util/log.h"

#define CLAIM_TIMEOUT (30 * SEC)
#define CLAIM_INTERVAL (5 * MSEC)
#define CRASH_LOG_SIZE (16 * KiB)

static char **arguments;

void launch_keep_arguments(char **argv)
{
	arguments = argv;
}

/* Waits out a daemon that is starting or leaving, until it answers or the lock is ours. */
static int claim_place(struct socket_path *location, struct refusal *why)
{
	for (uint64_t end = monotonic_now() + CLAIM_TIMEOUT; monotonic_now() < end;) {
		int err = socket_path_lock(location, why), connection;

		if (err != -EWOULDBLOCK)
			return err;
		connection = client_connect(location->socket, why);
		if (connection >= 0) {
			close(connection);
			return refuse(why, "daemon-running", EALREADY,
				      "a daemon is already running at %s; `rnicemu stop` ends it",
				      location->socket);
		}
		if (connection != -ECONNREFUSED)
			return connection;
		usleep(CLAIM_INTERVAL / USEC);
	}
	return refuse(why, "daemon-silent", ETIMEDOUT,
		      "the daemon that holds %s neither answers nor leaves", location->socket);
}

/*
 * Waits for the reader of a FIFO while any signal still ends us and leaves nothing behind. The
 * descriptor stays open, since a reader takes the last writer's close for the end.
 */
static void await_reader(const char *path)
{
	struct stat st;

	if (!path || stat(path, &st) || !S_ISFIFO(st.st_mode))
		return;
	if (open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) >= 0 || errno != ENXIO)
		return;
	complain("waiting for a reader of %s", path);
	open(path, O_WRONLY | O_CLOEXEC);
}

static void announce_seed(const struct launch *launch)
{
	bool random_pages = false;

	for (unsigned int i = 0; i < launch->config.nic_count; i++)
		random_pages |= launch->config.nics[i].memory.pages == PAGES_RANDOM;
	if (launch->fault_count || random_pages)
		complain("%s follow --seed %" PRIu64, launch->fault_count ? "faults" : "pages",
			 launch->seed);
}

static int prepare(struct launch *launch, struct refusal *why)
{
	int err;

	await_reader(launch->log);
	await_reader(launch->config.pcap);
	err = claim_place(&launch->location, why);
	if (err)
		return err;
	announce_seed(launch);
	/* Root's servers go on reading sysfs once they have dropped root. */
	if (!geteuid() || launch->config.allowed_user_count)
		socket_path_let_others_through(&launch->location);
	if (launch->log)
		launch->log_fd = open(launch->log,
				      O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666);
	else
		launch->log_fd = memfd_create("rnicemu-log", MFD_CLOEXEC);
	if (launch->log_fd >= 0)
		return 0;
	err = refuse(why, "cannot-open-log", errno, "cannot open the log %s: %s",
		     launch->log ?: "in memory", strerror(errno));
	socket_path_release(&launch->location);
	return err;
}

/* A signal to stop stays pending until the daemon can clean up after itself. */
static void hold_signals(bool held)
{
	sigset_t set;

	sigemptyset(&set);
	if (held) {
		sigaddset(&set, SIGINT);
		sigaddset(&set, SIGTERM);
		sigaddset(&set, SIGHUP);
	}
	sigprocmask(SIG_SETMASK, &set, NULL);
}

static int start(struct launch *launch, struct daemon **daemon, struct refusal *why)
{
	int err;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	err = daemon_start(&launch->config, daemon, why);
	if (!err) {
		err = daemon_set_faults(*daemon, launch->faults, launch->fault_count, why);
		if (err)
			daemon_free(*daemon);
	}
	if (err)
		socket_path_release(&launch->location);
	return err;
}

/* `user` is the standard error of a user who does not see the log, or -1. */
static int serve(struct launch *launch, struct daemon *daemon, int user)
{
	struct log_alerts alerts;
	uint64_t findings;

	hold_signals(false);
	daemon_run(daemon);
	hold_signals(true);
	findings = daemon->findings;
	if (daemon->stopper >= 0)
		user = daemon->stopper;
	daemon_free(daemon);
	socket_path_release(&launch->location);
	alerts = log_alerts();
	if (user >= 0 && alerts.text[0])
		dprintf(user, "rnicemu: %s\n", alerts.text);
	return findings ? EXIT_FINDINGS : EXIT_SUCCESS;
}

int launch_foreground(struct launch *launch, struct refusal *why)
{
	struct daemon *daemon;
	int err = prepare(launch, why), user = -1;

	if (err)
		return err;
	hold_signals(true);
	err = start(launch, &daemon, why);
	if (err)
		return err;
	complain("ready at %s", launch->location.socket);
	if (launch->log) {
		user = dup(STDERR_FILENO);
		dup2(launch->log_fd, STDERR_FILENO);
	}
	close(launch->log_fd);
	return serve(launch, daemon, user);
}

/* Lists the descriptors that came from our parent. The list ends with -1. */
static int *inherited_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int *list = xzalloc(sizeof(*list));
	size_t count = 0;

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		int fd = atoi(entry->d_name);

		if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) {
			list[count++] = fd;
			list = xreallocarray(list, count + 1, sizeof(*list));
		}
	}
	list[count] = -1;
	if (folder)
		closedir(folder);
	return list;
}

/* Whoever waits for the end of a pipe that our parent had must not wait for the daemon. */
static void let_go(const int *inherited, int log)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	close(null);
	close(log);
	for (; *inherited >= 0; inherited++)
		close(*inherited);
	if (chdir("/"))
		complain("cannot leave the working folder: %s", strerror(errno));
}

/* A shared daemon must not look like the command that started it: `pkill -f` would take both. */
static void retitle(void)
{
	size_t size = 0;

	for (char **word = arguments + 1; *word; word++)
		size += strlen(*word) + 1;
	if (!size)
		return;
	memset(arguments[1], 0, size);
	snprintf(arguments[1], size, "daemon");
}

/* Frees all of a log in memory but the end, which `rnicemu show log` reads. */
static void trim_log(evutil_socket_t unused, short what, void *arg)
{
	struct stat st;

	if (!fstat(STDERR_FILENO, &st) && (uint64_t)st.st_size > 2 * LOG_TAIL_SIZE)
		fallocate(STDERR_FILENO, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  st.st_size - LOG_TAIL_SIZE);
	event_base_once(arg, -1, EV_TIMEOUT, trim_log, arg, &(struct timeval){ .tv_sec = 1 });
}

static _Noreturn void be_daemon(struct launch *launch, bool private, int ready)
{
	/* They stay open for now, since --pcap may name one: /dev/stdout, or >(tshark -r -). */
	int *inherited = inherited_descriptors();
	int user = private ? dup(STDERR_FILENO) : -1;
	struct daemon *daemon;
	struct refusal why;

	if (start(launch, &daemon, &why)) {
		complain("%s", why.text);
		free(inherited);
		exit(EXIT_FAILURE);
	}
	let_go(inherited, launch->log_fd);
	free(inherited);
	/* The first line shows at once whether the file can be written. */
	if (launch->log)
		log_line("ready at %s", launch->location.socket);
	else
		trim_log(-1, 0, daemon->base);
	if (!launch->configured || launch->config.linger != NEVER)
		retitle();
	if (write(ready, "", 1) != 1)
		complain("the command that started this daemon is gone");
	close(ready);
	exit(serve(launch, daemon, user));
}

static void leave_parent(bool private, pid_t parent)
{
	hold_signals(true);
	if (!private) {
		/* Twice, so that the daemon is nobody's zombie and never gains a terminal. */
		setsid();
		if (fork())
			_exit(EXIT_SUCCESS);
		return;
	}
	/* Ctrl-C is for the application, which needs its NICs to shut down in order. */
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		kill(getpid(), SIGTERM);
}

static pid_t fork_daemon(struct launch *launch, bool private, struct refusal *why)
{
	pid_t parent = getpid(), pid;
	int err = prepare(launch, why), ends[2];
	char ready;

	if (err)
		return err;
	if (pipe2(ends, O_CLOEXEC) || (pid = fork()) < 0) {
		err = refuse(why, "cannot-start-daemon", errno, "cannot start a daemon: %s",
			     strerror(errno));
		socket_path_release(&launch->location);
		return err;
	}
	if (!pid) {
		close(ends[0]);
		leave_parent(private, parent);
		be_daemon(launch, private, ends[1]);
	}
	close(ends[1]);
	if (read(ends[0], &ready, 1) != 1)
		err = refuse(why, "cannot-start-daemon", ECHILD, "the daemon did not start");
	close(ends[0]);
	if (private && !err)
		return pid;
	close(launch->location.lock);
	close(launch->log_fd);
	waitpid(pid, NULL, 0);
	return err;
}

int launch_detached(struct launch *launch, struct refusal *why)
{
	return fork_daemon(launch, false, why);
}

pid_t launch_private(struct launch *launch, struct refusal *why)
{
	return fork_daemon(launch, true, why);
}

static void print_log_end(int log)
{
	char text[CRASH_LOG_SIZE];
	off_t size = lseek(log, 0, SEEK_END);
	ssize_t length = pread(log, text, sizeof(text), MAX(size - (off_t)sizeof(text), 0));

	if (length > 0) {
		complain("its log ends:");
		fwrite(text, 1, length, stderr);
	}
}

int launch_end_private(struct launch *launch, pid_t pid)
{
	int status = 0;

	/* Not the other way round: SIGCONT hangs LeakSanitizer, which stops an exiting process. */
	kill(pid, SIGCONT);
	kill(pid, SIGTERM);
	waitpid(pid, &status, 0);
	if (WIFEXITED(status) && (!WEXITSTATUS(status) || WEXITSTATUS(status) == EXIT_FINDINGS))
		return WEXITSTATUS(status);

	if (WIFSIGNALED(status))
		complain("the daemon was killed: %s", strsignal(WTERMSIG(status)));
	else
		complain("the daemon failed with status %d", WEXITSTATUS(status));
	print_log_end(launch->log_fd);
	socket_path_release(&launch->location);
	return EXIT_NO_DAEMON;
}
