/*
 * This process's one connection to the daemon. It makes raw system calls, since it runs under
 * the very functions that the preload and others wrap.
 */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "verbs/preload/exchange.h"
#include "verbs/preload/mem/rings.h"

/* Out of the way of the numbers that programs expect to get next. */
#define HIGH_FD 512

struct client_page *_Atomic client_page;
struct wake_page *_Atomic wake_page;
__thread unsigned int daemon_refusals;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool in_call;
static struct {
	int fd;
	ino_t inode;
	_Atomic pid_t pid; /* of the process that connected; 0 if none has */
	pid_t daemon;
	uint64_t id; /* by which the daemon knows this process, once it has attached */
	uintptr_t exec_guard;
	bool complained;
} connection;

/* The lock guards it. It is too large for the smallest stacks, such as a signal handler's. */
static struct answer answer;

/* Signals are blocked. A reader that has gone must not earn the program a SIGPIPE. */
static void write_to_stderr(const char *text, size_t length)
{
	sigset_t pending, broken_pipe;

	sigpending(&pending);
	if (syscall(SYS_write, STDERR_FILENO, text, length) >= 0 || errno != EPIPE ||
	    sigismember(&pending, SIGPIPE))
		return;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
}

static __attribute__((format(printf, 2, 3))) int complain(int err, const char *format, ...)
{
	static char line[512];
	va_list args;

	if (!connection.complained) {
		va_start(args, format);
		vsnprintf(line, sizeof(line), format, args);
		va_end(args);
		write_to_stderr(line, strlen(line));
	}
	connection.complained = true;
	return -err;
}

static bool socket_is_ours(void)
{
	struct stat st;

	return !raw_fstat(connection.fd, &st) && S_ISSOCK(st.st_mode) &&
	       st.st_ino == connection.inode;
}

/* The pages stay mapped, for other threads may be looking at them. */
static void disconnect(void)
{
	if (connection.pid && socket_is_ours())
		syscall(SYS_close, connection.fd);
	connection.pid = 0;
	client_page = NULL;
}

static int daemon_is_gone(void)
{
	disconnect();
	return complain(EIO, "rnicemu: the daemon is gone, and its NICs with it\n");
}

static int64_t exchange(const struct request *request, struct iovec text, int fd)
{
	if (daemon_exchange(connection.fd, request, text, fd, &answer))
		return daemon_is_gone();
	if (answer.text_length && !lines_are_quiet())
		write_to_stderr(answer.text, answer.text_length);
	return answer.reply.result;
}

/* As high as the limit on descriptors allows, and never in the place of a closed standard one. */
static int move_out_of_the_way(int fd)
{
	for (int lowest = HIGH_FD; lowest > STDERR_FILENO; lowest /= 2) {
		int high = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest);

		if (high >= 0) {
			syscall(SYS_close, fd);
			return high;
		}
	}
	return fd;
}

static int explain_no_greeting(int err, const char *path, uid_t owner)
{
	switch (-err) {
	case EPERM:
		return complain(
			EACCES,
			"rnicemu: the daemon at %s belongs to user %u, and user %u does not trust it with this program's memory; put `rnicemu run` after the change of user, as in `sudo rnicemu run COMMAND`\n",
			path, owner, geteuid());
	case EACCES:
		return complain(
			EACCES,
			"rnicemu: user %u may not reach the daemon at %s, so this program has no NICs; put `rnicemu run` after the change of user, or add --allow-user %u to the command that starts the daemon\n",
			geteuid(), path, geteuid());
	case EPROTO:
		return complain((int)-answer.reply.result, "%s", answer.text);
	case ENOENT:
		return complain(
			EIO,
			"rnicemu: no daemon answers at %s: there is no such file. If one is running, this process has its own /tmp or mounts; start it with `rnicemu daemon --export DIR` in a folder that both can see\n",
			path);
	default:
		return complain(EIO, "rnicemu: no daemon answers at %s: %s\n", path,
				strerrordesc_np(-err));
	}
}

static int say_hello(void)
{
	const char *path = daemon_socket_path();
	struct ucred daemon = { 0 };
	struct stat st = { 0 };
	int fd, err;

	if (!path)
		return -EIO;
	fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return complain(errno, "rnicemu: cannot make a socket to reach the daemon: %m\n");
	connection.fd = move_out_of_the_way(fd);
	raw_fstat(connection.fd, &st);
	connection.inode = st.st_ino;
	connection.pid = getpid();
	err = daemon_greet(connection.fd, path, preload_owner(), &daemon, &answer);
	connection.daemon = daemon.pid;
	if (!err)
		return 0;
	disconnect();
	return explain_no_greeting(err, path, daemon.uid);
}

/* The program has closed our socket. The daemon keeps the objects of a process that lives on. */
static int resume(void)
{
	pid_t daemon = connection.daemon;
	int err = say_hello();

	if (err || !client_page)
		return err;
	if (connection.daemon != daemon ||
	    exchange(&(struct request){ .op = REQUEST_RESUME,
					.id = connection.id,
					.address = connection.exec_guard },
		     request_text(NULL), -1))
		return daemon_is_gone();
	return 0;
}

void *map_shared(int fd, size_t size)
{
	long address = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	syscall(SYS_close, fd);
	return address == -1 ? NULL : (void *)address;
}

/* Valgrind lacks this system call, and would ask the user to report that as a bug. */
static int make_userfaultfd(void)
{
	if (runs_under_valgrind()) {
		errno = ENOSYS;
		return -1;
	}
	return (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
}

/* The daemon holds the only descriptor, so that no thread waits for a daemon that has died. */
static int64_t hand_over_watch(void)
{
	int fd = make_userfaultfd();
	struct request request = { REQUEST_WATCH, .length = fd < 0 ? errno : 0 };
	int64_t err = exchange(&request, request_text(NULL), fd);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return err;
}

/* The daemon may have another pid namespace, and then no /proc that shows this process. */
static int64_t identify(void)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self", O_PATH | O_CLOEXEC);
	struct request request = { REQUEST_IDENTIFY, .id = getpid(), .address = run_number() };
	int64_t err = fd < 0 ? -errno : exchange(&request, request_text(NULL), fd);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return err;
}

static int attach(void)
{
	int mem = open_own_memory();
	int64_t result;

	if (mem < 0)
		return complain(
			EACCES,
			"rnicemu: the NIC cannot reach this process's memory (/proc/self/mem: %m); /proc must be mounted\n");
	connection.exec_guard = make_exec_guard();
	allow_tracer(connection.daemon);
	result = exchange(&(struct request){ REQUEST_ATTACH, .address = connection.exec_guard },
			  request_text(NULL), mem);
	syscall(SYS_close, mem);
	if (result < 0)
		return (int)result;
	connection.id = result;
	wake_page = map_shared(answer.fds[0], sizeof(struct wake_page));
	client_page = map_shared(answer.fds[1], sizeof(struct client_page));
	connection.complained = false;
	return wake_page && client_page ? (int)(identify() ?: hand_over_watch()) : -ENOMEM;
}

bool daemon_attached(void)
{
	return client_page && connection.pid == getpid();
}

static struct descriptor_status describe(int fd)
{
	struct stat st = { 0 };

	raw_fstat(fd, &st);
	return (struct descriptor_status){ fd, st.st_mode, st.st_dev, st.st_ino };
}

/* Repeats a system call for as long as the daemon asks about its descriptors. */
static int64_t exchange_describing(const struct request *request, const char *text)
{
	struct descriptor_status described[DESCRIBED_FDS_MAX];
	int64_t result = exchange(request, request_text(text), -1);

	for (size_t count = 0;
	     result == -EBADF && answer.reply.wanted_fd && count < DESCRIBED_FDS_MAX;) {
		described[count++] = describe((int)(answer.reply.wanted_fd - 1));
		result = exchange(request, (struct iovec){ described, count * sizeof(*described) },
				  -1);
	}
	return result;
}

/* Whoever connects before it changes its user stays connected. The program may never use RDMA. */
static int64_t connect_silently(void)
{
	bool complained = connection.complained;

	connection.complained = true;
	if (!connection.pid)
		say_hello();
	connection.complained = complained;
	answer.fds[0] = -1;
	answer.reply = (struct reply){ 0 };
	return 0;
}

static int64_t call_locked(const struct request *request, const char *text)
{
	int err = 0;

	/* A vfork child is like a thread of its parent's, and must not change the connection. */
	if (connection.pid && connection.pid != getpid() && is_vfork_child_of(connection.pid))
		return socket_is_ours() ? exchange_describing(request, text) : -ENOTCONN;
	if (connection.pid && connection.pid != getpid())
		disconnect();
	if (request->op == REQUEST_HELLO)
		return connect_silently();
	if (!connection.pid)
		err = say_hello();
	else if (!socket_is_ours())
		err = resume();
	if (!err && !client_page && request->op != REQUEST_SYSFS && request->op != REQUEST_NETLINK)
		err = attach();
	return err ? err : exchange_describing(request, text);
}

static int64_t deliver_fd(int *fd)
{
	int64_t wide = answer.fds[0];

	if (wide < 0)
		return fd || answer.reply.fd_address ? -EMFILE : answer.reply.result;
	if (fd)
		*fd = answer.fds[0];
	else if (!answer.reply.fd_address)
		syscall(SYS_close, answer.fds[0]);
	else if (answer.reply.fd_width == sizeof(wide))
		memcpy((void *)(uintptr_t)answer.reply.fd_address, &wide, sizeof(wide));
	else
		memcpy((void *)(uintptr_t)answer.reply.fd_address, &answer.fds[0], sizeof(int));
	return answer.reply.result;
}

int64_t daemon_call(struct request request, const char *text, int *fd)
{
	int saved_errno = errno, cancel_state;
	sigset_t all, before;
	int64_t result;

	if (in_call)
		return -EDEADLK;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	in_call = true;
	result = call_locked(&request, text);
	if (result >= 0)
		result = deliver_fd(fd);
	in_call = false;
	pthread_mutex_unlock(&lock);
	if (result == -EIO)
		contexts_check_daemon();
	daemon_refusals += result < 0 && result != -EPROTONOSUPPORT;
	pthread_setcancelstate(cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = saved_errno;
	return result;
}

/*
 * A child that kept the socket would hide its parent's exit or exec from the daemon. The lock is
 * not taken before the fork: an allocator takes its own then, and calls munmap() under them.
 */
static void in_fork_child(void)
{
	int saved_errno = errno;

	disconnect();
	pthread_mutex_init(&lock, NULL);
	rings_unshare();
	errno = saved_errno;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, in_fork_child);
}

static __attribute__((destructor)) void print_last_notes(void)
{
	collect_notes();
}
