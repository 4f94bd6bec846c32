/* The guest's first process once it has its root: runs COMMAND, and carries its streams. */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

#include "tools/vm/protocol.h"
#include "util/base.h"
#include "util/stream.h"

/* Bad page, oops, warning and soft lockup, in /proc/sys/kernel/tainted. */
#define TAINTS_OF_BUGS (1 << 5 | 1 << 7 | 1 << 9 | 1 << 14)
/* What a pipe can be made to hold. A process that COMMAND left may write for ever. */
#define MAX_LAST_CHUNKS (MiB / VM_CHUNK)

enum {
	EXIT_CANNOT_START = 125,
	EXIT_NOT_EXECUTABLE,
	EXIT_NOT_FOUND
};

static int channel;
static char **arguments, *folder;
static size_t argument_count;
static pid_t command;
/* Our ends of COMMAND's standard streams, or -1. */
static int streams[3] = { -1, -1, -1 };
static int terminal = -1;
static struct winsize window;
static char input[VM_CHUNK];
static size_t input_length, input_done;

static void tell(enum vm_message_type type, const void *payload, size_t length)
{
	static struct {
		struct vm_header header;
		char payload[VM_CHUNK];
	} message;

	message.header = (struct vm_header){ type, length };
	if (length)
		memcpy(message.payload, payload, length);
	if (!write_all(channel, &message, sizeof(message.header) + length))
		err(EXIT_FAILURE, "cannot write to the host");
}

static void close_stream(int stream)
{
	close(streams[stream]);
	streams[stream] = -1;
}

static _Noreturn void execute(const int ends[3], int its_terminal)
{
	sigset_t none;
	int err;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	if (its_terminal >= 0)
		ioctl(its_terminal, TIOCSCTTY, 0);
	for (int stream = 0; stream < 3; stream++)
		dup2(ends[stream], stream);
	closefrom(3);
	if (chdir(folder)) {
		fprintf(stderr, "rnicemu: the guest cannot enter %s: %m\n", folder);
		_exit(EXIT_CANNOT_START);
	}
	execvp(arguments[0], arguments);
	err = errno;
	fprintf(stderr, "rnicemu: cannot run '%s': %m\n", arguments[0]);
	_exit(err == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* Returns COMMAND's end. */
static int open_pipe(int stream)
{
	int ends[2], its = stream == STDIN_FILENO ? 0 : 1;

	if (pipe(ends))
		err(EXIT_FAILURE, "cannot make a pipe");
	streams[stream] = ends[!its];
	fcntl(streams[stream], F_SETFL, O_NONBLOCK);
	return ends[its];
}

static void start(const struct vm_start *how)
{
	int ends[3], its_terminal = -1;

	if (how->on_terminal[STDIN_FILENO]) {
		if (openpty(&terminal, &its_terminal, NULL, NULL, &window))
			err(EXIT_FAILURE, "cannot make a terminal");
		fcntl(terminal, F_SETFL, O_NONBLOCK);
		streams[STDIN_FILENO] = dup(terminal);
		streams[STDOUT_FILENO] = dup(terminal);
	}
	for (int stream = 0; stream < 3; stream++)
		ends[stream] = how->on_terminal[stream] ? dup(its_terminal) : open_pipe(stream);
	command = fork();
	if (command < 0)
		err(EXIT_FAILURE, "cannot start a process");
	if (!command)
		execute(ends, its_terminal);
	/* Its terminal stays open here, so that ours never reads as hung up. */
	for (int stream = 0; stream < 3; stream++)
		close(ends[stream]);
	tell(VM_WANT_INPUT, NULL, 0);
}

static void add_argument(const char *text)
{
	char **grown = reallocarray(arguments, argument_count + 2, sizeof(*arguments));

	if (!grown)
		err(EXIT_FAILURE, "cannot keep the arguments");
	arguments = grown;
	arguments[argument_count++] = strdup(text);
	arguments[argument_count] = NULL;
}

static void set_variable(char *text)
{
	const char *name = strsep(&text, "=");

	if (text)
		setenv(name, text, true);
}

static void take_message(void)
{
	static char payload[VM_MAX_PAYLOAD];
	struct vm_header header;

	if (!read_all(channel, &header, sizeof(header)) || header.length > sizeof(payload) ||
	    !read_all(channel, payload, header.length))
		errx(EXIT_FAILURE, "cannot read from the host");
	switch (header.type) {
	case VM_ARGUMENT:
		add_argument(payload);
		break;
	case VM_VARIABLE:
		set_variable(payload);
		break;
	case VM_FOLDER:
		folder = strdup(payload);
		break;
	case VM_START:
		start((const struct vm_start *)payload);
		break;
	case VM_INPUT:
		input_length = MIN(header.length, sizeof(input));
		input_done = 0;
		memcpy(input, payload, input_length);
		if (!input_length)
			close_stream(STDIN_FILENO);
		break;
	case VM_RESIZE:
		memcpy(&window, payload, sizeof(window));
		if (terminal >= 0)
			ioctl(terminal, TIOCSWINSZ, &window);
		break;
	}
}

static void feed_input(void)
{
	ssize_t put = write(streams[STDIN_FILENO], input + input_done, input_length - input_done);

	if (put < 0 && errno != EAGAIN)
		close_stream(STDIN_FILENO);
	if (put <= 0)
		return;
	input_done += put;
	if (input_done == input_length)
		tell(VM_WANT_INPUT, NULL, 0);
}

/* True if there was some. */
static bool pass_output(int stream)
{
	char bytes[VM_CHUNK];
	ssize_t got;

	if (streams[stream] < 0)
		return false;
	got = read(streams[stream], bytes, sizeof(bytes));
	if (got > 0)
		tell(stream == STDOUT_FILENO ? VM_STDOUT : VM_STDERR, bytes, got);
	else if (!got || errno != EAGAIN)
		close_stream(stream);
	return got > 0;
}

/* The host watches the console too, but COMMAND may have silenced that. */
static void report_health(void)
{
	FILE *file = fopen("/proc/sys/kernel/tainted", "re");
	char text[32] = "";
	bool known = file && fgets(text, sizeof(text), file);

	if (file)
		fclose(file);
	tell(known && strtoul(text, NULL, 10) & TAINTS_OF_BUGS ? VM_TAINTED : VM_ALIVE, NULL, 0);
}

static void finish(int status)
{
	uint8_t code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
		for (size_t i = 0; i < MAX_LAST_CHUNKS; i++)
			if (!pass_output(stream))
				break;
	report_health();
	tell(VM_EXIT, &code, sizeof(code));
	command = 0;
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;

	read_all(signals, &info, sizeof(info));
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		if (pid == command)
			finish(status);
}

/* It goes on after COMMAND, since other guests may still be using what that has set up. */
static _Noreturn void serve(int signals)
{
	for (time_t reported = 0;;) {
		struct pollfd fds[] = {
			{ input_done < input_length ? streams[STDIN_FILENO] : -1, POLLOUT, 0 },
			{ streams[STDOUT_FILENO], POLLIN, 0 },
			{ streams[STDERR_FILENO], POLLIN, 0 },
			{ channel, POLLIN, 0 },
			{ signals, POLLIN, 0 },
		};

		poll(fds, ARRAY_SIZE(fds), SEC / MSEC);
		if (fds[0].revents)
			feed_input();
		if (fds[1].revents)
			pass_output(STDOUT_FILENO);
		if (fds[2].revents)
			pass_output(STDERR_FILENO);
		if (fds[3].revents)
			take_message();
		if (fds[4].revents)
			reap(signals);
		if (time(NULL) != reported) {
			reported = time(NULL);
			report_health();
		}
	}
}

int main(int argc, char **argv)
{
	const struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };
	sigset_t children;

	if (argc != 2 || getpid() != 1)
		errx(EXIT_FAILURE, "this program is the first process of a guest of `rnicemu vm`");
	channel = open(argv[1], O_RDWR);
	if (channel < 0)
		err(EXIT_FAILURE, "cannot open %s", argv[1]);
	clearenv();
	setrlimit(RLIMIT_MEMLOCK, &unlimited);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	tell(VM_READY, NULL, 0);
	serve(signalfd(-1, &children, 0));
}
