#include "tools/regress/runner/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/regress/kernel/protocol.h"
#include "tools/vm/qemu.h"
#include "verbs/preload/protocol.h"

/* How `rnicemu vm` shows a line of the console, up to the time that the kernel puts first. */
#define CONSOLE_MARK "  ["

static void add_command(struct words *words, const struct regress_options *options,
			const struct result *result, char *const *variables)
{
	const char *keys = result->nic_keys ?: "";

	words_add(words, "%s", self_path());
	words_add(words, "vm");
	words_add(words, "--strict");
	words_add(words, "--seed=1");
	words_add(words, "--kernel=%s", options->kernel);
	if (options->modules)
		words_add(words, "--modules=%s", options->modules);
	words_add(words, "--nic=%s%s%s", result->target->label, *keys ? "," : "", keys);
	words_add(words, "--append=%s", result->kernel_words ?: "");
	words_add(words, "--");
	words_add(words, "%s", options->guest_program);
	words_add(words, "serve");
	words_add(words, "%s", options->suite);
	words_add(words, "%u", options->timeout);
	for (; variables && *variables; variables++)
		words_add(words, "%s", *variables);
}

/* The daemon's socket gets the name that a private one's folder would have, so nothing is left. */
static void add_environment(struct words *words, struct regress_guest *guest)
{
	socket_path_private(&guest->place);
	words_add(words, SOCKET_ENV "=%s", guest->place.folder);
	for (char **variable = environ; *variable; variable++)
		if (!starts_with(*variable, SOCKET_ENV "=") &&
		    !starts_with(*variable, QUIET_ENV "="))
			words_add(words, "%s", *variable);
}

void regress_guest_start(struct regress_guest *guest, const struct regress_options *options,
			 const struct result *result, char *const *variables)
{
	struct words command = { 0 }, environment = { 0 };
	int input[2], output[2], errors[2];

	add_command(&command, options, result, variables);
	add_environment(&environment, guest);
	if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC) ||
	    (guest->pid = fork()) < 0) {
		complain("cannot start a guest: %s", strerror(errno));
		exit(EXIT_UNTESTABLE);
	}
	if (!guest->pid) {
		sigset_t none;

		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		dup2(errors[1], STDERR_FILENO);
		execve(command.list[0], command.list, environment.list);
		_exit(EXIT_NOT_FOUND);
	}
	close(input[0]);
	close(output[1]);
	close(errors[1]);
	guest->input = input[1];
	guest->streams[0] = output[0];
	guest->streams[1] = errors[0];
	guest->received[0] = evbuffer_new();
	guest->received[1] = evbuffer_new();
	guest->daemon = -1;
	words_free(&command);
	words_free(&environment);
}

static void close_once(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* A kernel that has died could not pass on its own last lines, but its console has them. */
static char *take_line(struct regress_guest *guest)
{
	char *line = evbuffer_readln(guest->received[1], NULL, EVBUFFER_EOL_LF), *tagged;

	if (!line)
		return evbuffer_readln(guest->received[0], NULL, EVBUFFER_EOL_LF);
	if (!starts_with(line, CONSOLE_MARK) || !strstr(line, "] "))
		return line;
	tagged = xasprintf(TAG_KERNEL "%s", strstr(line, "] ") + 2);
	free(line);
	return tagged;
}

char *regress_guest_read(struct regress_guest *guest, uint64_t patience)
{
	char *line;

	while (!(line = take_line(guest)) && !regress_guest_has_ended(guest)) {
		struct pollfd fds[] = { { guest->streams[0], POLLIN, 0 },
					{ guest->streams[1], POLLIN, 0 } };

		if (poll(fds, ARRAY_SIZE(fds), (int)(patience / MSEC)) <= 0)
			break;
		for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
			if (fds[i].revents && evbuffer_read(guest->received[i], fds[i].fd, -1) <= 0)
				close_once(&guest->streams[i]);
	}
	return line;
}

bool regress_guest_has_ended(const struct regress_guest *guest)
{
	return guest->streams[0] < 0 && guest->streams[1] < 0;
}

void regress_guest_tell(struct regress_guest *guest, const char *line)
{
	dprintf(guest->input, "%s\n", line);
}

static json_t *ask(struct regress_guest *guest, json_t *request, struct refusal *why)
{
	if (guest->daemon < 0)
		guest->daemon = client_connect(guest->place.folder, why);
	if (guest->daemon >= 0)
		return ask_daemon(guest->daemon, request, why);
	json_decref(request);
	return NULL;
}

bool regress_guest_fault(struct regress_guest *guest, const char *request, struct refusal *why)
{
	bool clear = !strcmp(request, CLEAR_FAULTS);
	json_t *rules = clear ? json_array() : json_pack("[o]", json_text(request)), *rule;
	json_t *answer = ask(guest, json_pack("{ssso}", "command", "fault", "rules", rules), why);
	long long hits = 0;
	size_t i;

	if (!answer)
		return false;
	json_array_foreach(json_object_get(answer, "rules"), i, rule)
		hits += json_count(rule, "hits");
	json_decref(answer);
	if (clear)
		json_decref(
			ask(guest, json_pack("{sssb}", "command", "fault", "clear", true), why));
	dprintf(guest->input, "%lld\n", hits);
	return true;
}

/* If the daemon has crashed, `rnicemu vm` says so. */
uint64_t regress_guest_findings(struct regress_guest *guest)
{
	struct refusal why;
	json_t *answer = ask(guest, json_pack("{ss}", "command", "daemon"), &why);
	uint64_t count = json_count(answer, "findings");

	json_decref(answer);
	return count;
}

void regress_guest_dismiss(struct regress_guest *guest, bool at_once)
{
	close_once(&guest->daemon);
	close_once(&guest->input);
	if (at_once)
		kill(guest->pid, SIGTERM);
}

int regress_guest_reap(struct regress_guest *guest)
{
	int status = 0;

	waitpid(guest->pid, &status, 0);
	guest->pid = 0;
	for (size_t i = 0; i < ARRAY_SIZE(guest->streams); i++) {
		close_once(&guest->streams[i]);
		evbuffer_free(guest->received[i]);
	}
	return status;
}
