#include "tools/vm/supervise.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "tools/cli/cli.h"

/* After one guest has failed, the others may be waiting for it for ever. */
#define GRACE_SECONDS 10

struct session {
	struct guest *guests;
	unsigned int count;
	struct vm_job *job;
	bool started;
	const struct guest *first_failed;
	unsigned int seconds_since_failure;
	bool on_terminal;
	struct termios saved_terminal;
};

static volatile sig_atomic_t stop_signal, resized;
static int output_error;

static void on_signal(int number)
{
	if (number == SIGWINCH)
		resized = true;
	else
		stop_signal = number;
}

/* With no SA_RESTART, they also end a write that nobody is reading. */
void catch_stop_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH };
	const struct sigaction action = { .sa_handler = on_signal };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (signal(numbers[i], SIG_IGN) != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
}

void obey_stop_signal(void)
{
	if (!stop_signal)
		return;
	signal(stop_signal, SIG_DFL);
	raise(stop_signal);
}

static void write_output(int stream, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length && !stop_signal && !output_error;) {
		ssize_t put = write(stream, (const char *)bytes + done, length - done);

		if (put >= 0)
			done += put;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ stream, POLLOUT, 0 }, 1, -1);
		else if (errno == EPIPE)
			stop_signal = SIGPIPE;
		else if (errno != EINTR)
			output_error = errno;
	}
}

void pass_notes(struct vm_job *job)
{
	char text[4096];
	ssize_t got;

	while ((got = read(job->notes, text, sizeof(text))) > 0)
		write_output(STDERR_FILENO, text, got);
}

/* To read its terminal would stop a job that is in the background. */
static bool is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

/* Keys go to the guest as they are. Output is still translated, for the lines that are ours. */
static void take_terminal(struct session *session)
{
	bool one_command = session->count == 1 || !session->job->command;
	struct termios raw;

	if (!one_command || !isatty(STDOUT_FILENO) || is_in_background() ||
	    tcgetattr(STDIN_FILENO, &session->saved_terminal))
		return;
	raw = session->saved_terminal;
	cfmakeraw(&raw);
	raw.c_oflag = session->saved_terminal.c_oflag;
	session->on_terminal = !tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

static void tell_window(struct guest *guest)
{
	struct winsize window;

	resized = false;
	if (!ioctl(STDIN_FILENO, TIOCGWINSZ, &window))
		guest_tell(guest, VM_RESIZE, &window, sizeof(window));
}

static void tell_string(struct guest *guest, enum vm_message_type type, const char *text)
{
	guest_tell(guest, type, text, strlen(text) + 1);
}

static void start_command(const struct session *session, struct guest *guest)
{
	static char *const shell[] = { "bash", NULL }, *const idle[] = { "true", NULL };
	char *const *command = session->job->command;
	struct vm_start start = { 0 };
	char number[32];

	if (!command)
		command = guest->number == 1 ? shell : idle;
	for (; *command; command++)
		tell_string(guest, VM_ARGUMENT, *command);
	for (char **variable = environ; *variable; variable++)
		tell_string(guest, VM_VARIABLE, *variable);
	snprintf(number, sizeof(number), "RNICEMU_GUEST=%u", guest->number);
	tell_string(guest, VM_VARIABLE, number);
	tell_string(guest, VM_FOLDER, session->job->folder);
	if (session->on_terminal && guest->number == 1) {
		start = (struct vm_start){ { true, true, isatty(STDERR_FILENO) } };
		tell_window(guest);
	}
	guest_tell(guest, VM_START, &start, sizeof(start));
	guest->state = GUEST_RUNNING;
}

static unsigned int count_in_state(const struct session *session, enum guest_state state)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < session->count; i++)
		count += session->guests[i].state == state;
	return count;
}

static void pass_input(struct guest *guest)
{
	char bytes[VM_CHUNK];
	ssize_t got = guest->number == 1 ? read(STDIN_FILENO, bytes, sizeof(bytes)) : 0;

	if (got < 0 && (errno == EINTR || errno == EAGAIN))
		return;
	guest_tell(guest, VM_INPUT, bytes, MAX(got, 0));
	guest->wants_input = false;
}

static void serve_guest(struct session *session, struct guest *guest, short channel, short console)
{
	if (console)
		guest_read_console(guest);
	if (channel & POLLOUT)
		guest_write_channel(guest);
	if (channel & ~POLLOUT)
		guest_read_channel(guest, write_output);
	if (guest->wants_input && guest->number != 1)
		pass_input(guest);
	if (!session->first_failed && (guest->status || guest->failure))
		session->first_failed = guest;
}

/* Waits for at most a second. */
static void serve(struct session *session)
{
	struct pollfd fds[2 + 2 * session->count], *of_guests = fds + 2;
	struct guest *first = session->guests;
	bool reads_input = first->wants_input && !is_in_background();

	fds[0] = (struct pollfd){ reads_input ? STDIN_FILENO : -1, POLLIN, 0 };
	fds[1] = (struct pollfd){ session->job->notes, POLLIN, 0 };
	for (unsigned int i = 0; i < session->count; i++) {
		const struct guest *guest = &session->guests[i];
		short events = POLLIN | (evbuffer_get_length(guest->unsent) ? POLLOUT : 0);

		of_guests[2 * i] = (struct pollfd){ guest->qemu.channel, events, 0 };
		of_guests[2 * i + 1] = (struct pollfd){ guest->qemu.console, POLLIN, 0 };
	}
	poll(fds, ARRAY_SIZE(fds), SEC / MSEC);
	if (fds[0].revents)
		pass_input(first);
	if (fds[1].revents)
		pass_notes(session->job);
	for (unsigned int i = 0; i < session->count; i++)
		serve_guest(session, &session->guests[i], of_guests[2 * i].revents,
			    of_guests[2 * i + 1].revents);
	if (resized && session->on_terminal)
		tell_window(first);
}

static bool is_over(const struct session *session)
{
	if (stop_signal || output_error || count_in_state(session, GUEST_DONE) == session->count)
		return true;
	return session->first_failed &&
	       (!session->started || session->seconds_since_failure > GRACE_SECONDS);
}

/* Seconds are counted as they are seen, so that a pause of this process is not a guest's hang. */
static void run(struct session *session)
{
	for (uint64_t tick = monotonic_now(); !is_over(session);) {
		serve(session);
		if (!session->started && count_in_state(session, GUEST_READY) == session->count) {
			session->started = true;
			take_terminal(session);
			for (unsigned int i = 0; i < session->count; i++)
				start_command(session, &session->guests[i]);
		}
		if (monotonic_now() - tick < SEC)
			continue;
		tick = monotonic_now();
		session->seconds_since_failure += session->first_failed != NULL;
		for (unsigned int i = 0; i < session->count; i++)
			guest_tick(&session->guests[i]);
	}
}

int supervise(struct guest *guests, unsigned int count, struct vm_job *job)
{
	struct session session = { .guests = guests, .count = count, .job = job };
	bool healthy = true;

	run(&session);
	if (session.on_terminal)
		tcsetattr(STDIN_FILENO, TCSANOW, &session.saved_terminal);
	pass_notes(job);
	for (unsigned int i = 0; i < count; i++) {
		if (guests[i].state == GUEST_RUNNING && session.first_failed)
			complain("stopping guest %u, since guest %u has failed", guests[i].number,
				 session.first_failed->number);
		if (!guest_stop(&guests[i]))
			healthy = false;
	}
	if (output_error)
		complain("cannot write COMMAND's output: %s", strerror(output_error));
	if (!healthy || output_error)
		return EXIT_GUEST_FAILED;
	return session.first_failed ? session.first_failed->status : EXIT_SUCCESS;
}
