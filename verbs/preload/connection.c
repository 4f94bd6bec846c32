/*
 * This process's one connection to the daemon. It makes raw system calls, since it runs under
 * the very functions that the preload and others wrap.
 */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "config.h"
#include "util/message.h"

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
	bool complained;
} connection;

/* A reply, as it arrives. */
struct answer {
	struct reply reply;
	char text[MESSAGE_TEXT_MAX];
	int fds[MESSAGE_FDS_MAX];
};

static void print(const char *text, size_t length)
{
	if (length && !getenv(QUIET_ENV))
		syscall(SYS_write, STDERR_FILENO, text, length);
}

static __attribute__((format(printf, 2, 3))) int complain(int error, const char *format, ...)
{
	char line[512];
	va_list args;

	if (!connection.complained) {
		va_start(args, format);
		vsnprintf(line, sizeof(line), format, args);
		va_end(args);
		syscall(SYS_write, STDERR_FILENO, line, strlen(line));
	}
	connection.complained = true;
	return -error;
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

static int64_t exchange(const struct request *request, const char *text, int fd,
			struct answer *answer)
{
	struct iovec out[] = { { (void *)request, sizeof(*request) },
			       { (void *)text, text ? strnlen(text, MESSAGE_TEXT_MAX) : 0 } };
	ssize_t length = message_send(connection.fd, out, 2, &fd, fd >= 0);

	if (length >= 0)
		length = message_receive(connection.fd, answer, offsetof(struct answer, fds),
					 answer->fds, MESSAGE_FDS_MAX);
	if (length < (ssize_t)sizeof(answer->reply)) {
		disconnect();
		return complain(EIO, "rnicemu: the daemon is gone, and its NICs with it\n");
	}
	length -= sizeof(answer->reply);
	if (request->op == REQUEST_HELLO && answer->reply.result)
		return complain(EPROTO, "%.*s", (int)length, answer->text);
	print(answer->text, length);
	return answer->reply.result;
}

static int open_socket(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), high;

	if (fd < 0)
		return -errno;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		int error = errno;

		syscall(SYS_close, fd);
		return -error;
	}
	high = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_FD);
	if (high < 0)
		return fd;
	syscall(SYS_close, fd);
	return high;
}

static int say_hello(struct answer *answer)
{
	const char *path = getenv(SOCKET_ENV);
	struct ucred daemon = { 0 };
	socklen_t size = sizeof(daemon);
	struct stat st = { 0 };
	int64_t err;

	if (!path)
		return -EIO;
	connection.fd = open_socket(path);
	if (connection.fd < 0)
		return complain(EIO, "rnicemu: no daemon answers at %s: %s\n", path,
				strerrordesc_np(-connection.fd));
	raw_fstat(connection.fd, &st);
	connection.inode = st.st_ino;
	connection.pid = getpid();
	/* It is about to be given our memory. */
	if (getsockopt(connection.fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size) ||
	    daemon.uid != geteuid())
		err = complain(EACCES, "rnicemu: the daemon at %s belongs to user %u, not to you\n",
			       path, daemon.uid);
	else
		err = exchange(&(struct request){ .op = REQUEST_HELLO }, PACKAGE_VERSION, -1,
			       answer);
	connection.daemon = daemon.pid;
	if (err)
		disconnect();
	return (int)err;
}

void *map_shared(int fd, size_t size)
{
	long address = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	syscall(SYS_close, fd);
	return address == -1 ? NULL : (void *)address;
}

static int attach(struct answer *answer)
{
	int mem = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
	int64_t err;

	if (mem < 0)
		return complain(
			EACCES,
			"rnicemu: the NIC cannot reach this process's memory (/proc/self/mem: %m); "
			"/proc must be mounted, and the process dumpable: no setuid, no PR_SET_DUMPABLE 0\n");
	allow_tracer(connection.daemon);
	err = exchange(&(struct request){ .op = REQUEST_ATTACH }, NULL, mem, answer);
	syscall(SYS_close, mem);
	if (err)
		return (int)err;
	wake_page = map_shared(answer->fds[0], sizeof(struct wake_page));
	client_page = map_shared(answer->fds[1], sizeof(struct client_page));
	connection.complained = false;
	return wake_page && client_page ? 0 : -ENOMEM;
}

bool daemon_attached(void)
{
	return client_page && connection.pid == getpid();
}

static int64_t call_locked(const struct request *request, const char *text, struct answer *answer)
{
	int err = 0;

	answer->reply = (struct reply){ 0 };
	answer->fds[0] = answer->fds[1] = -1;
	if (connection.pid && (connection.pid != getpid() || !socket_is_ours()))
		disconnect();
	if (!connection.pid)
		err = say_hello(answer);
	if (!err && !client_page && request->op != REQUEST_SYSFS)
		err = attach(answer);
	return err ? err : exchange(request, text, -1, answer);
}

static int64_t deliver_fd(const struct answer *answer, int *fd)
{
	int64_t wide = answer->fds[0];

	if (wide < 0)
		return fd || answer->reply.fd_address ? -EMFILE : answer->reply.result;
	if (fd)
		*fd = answer->fds[0];
	else if (!answer->reply.fd_address)
		syscall(SYS_close, answer->fds[0]);
	else if (answer->reply.fd_width == sizeof(wide))
		memcpy((void *)(uintptr_t)answer->reply.fd_address, &wide, sizeof(wide));
	else
		memcpy((void *)(uintptr_t)answer->reply.fd_address, &answer->fds[0], sizeof(int));
	return answer->reply.result;
}

int64_t daemon_call(struct request request, const char *text, int *fd)
{
	int saved_errno = errno, cancel_state;
	struct answer answer;
	sigset_t all, before;
	int64_t result;

	if (in_call)
		return -EDEADLK;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	in_call = true;
	result = call_locked(&request, text, &answer);
	in_call = false;
	pthread_mutex_unlock(&lock);
	if (result >= 0)
		result = deliver_fd(&answer, fd);
	else if (result == -EIO)
		contexts_check_daemon();
	daemon_refusals += result < 0 && result != -EPROTONOSUPPORT;
	pthread_setcancelstate(cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = saved_errno;
	return result;
}

/* A child that kept the socket would hide its parent's exit or exec from the daemon. */
static void in_fork_child(void)
{
	disconnect();
	pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&lock);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, in_fork_child);
}

static __attribute__((destructor)) void print_last_notes(void)
{
	collect_notes();
}
