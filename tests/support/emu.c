#include "tests/support/emu.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "verbs/preload/protocol.h"

/* In a variadic function: its format and arguments as a new string. */
#define FORMATTED(format)                                 \
	({                                                \
		va_list args_;                            \
		char *text_;                              \
                                                          \
		va_start(args_, format);                  \
		if (vasprintf(&text_, format, args_) < 0) \
			abort();                          \
		va_end(args_);                            \
		text_;                                    \
	})

/* Holds a folder for each test that is running or has failed. Short, as sockets live in it. */
static char root[] = "/tmp/rnicemu-test.XXXXXX";
static char *test_dir;
static pid_t test_pid, daemon_pid;

void rig_fail(const char *format, ...)
{
	char *text = FORMATTED(format);

	/* Check refuses a long message. */
	ck_abort_msg("%.1500s", text);
	abort();
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

static void remove_tree(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static char *read_all(FILE *stream)
{
	char *text = NULL;
	size_t size = 0;

	if (stream && getdelim(&text, &size, '\0', stream) > 0)
		return text;
	free(text);
	return xzalloc(1);
}

static char *read_file(const char *dir, const char *name)
{
	char *path = xasprintf("%s/%s", dir, name);
	FILE *file = fopen(path, "re");
	char *text = read_all(file);

	if (file)
		fclose(file);
	free(path);
	return text;
}

static void redirect_stderr(const char *name)
{
	char *path = xasprintf("%s/%s", emu_dir(), name);
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	ck_assert_int_eq(dup2(fd, STDERR_FILENO), STDERR_FILENO);
	close(fd);
	free(path);
}

/* Runs only after a test has passed: Check ends a failed one with _exit(). */
static void finish_test(void)
{
	if (getpid() != test_pid)
		return;
	if (daemon_pid) {
		int status = emu_kill(SIGTERM);

		ck_assert_msg(!status, "the daemon ended with wait status 0x%x", status);
	}
	remove_tree(test_dir);
}

const char *emu_dir(void)
{
	if (!test_dir) {
		test_pid = getpid();
		test_dir = xasprintf("%s/%07d-%.40s", root, test_pid, tcase_name());
		RIG_OK(mkdir(test_dir, 0700));
		atexit(finish_test);
	}
	return test_dir;
}

static _Noreturn void exec_daemon(const char *options)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	redirect_stderr("log");
	dup2(STDERR_FILENO, STDOUT_FILENO);
	unsetenv("LD_PRELOAD");
	unsetenv("LD_LIBRARY_PATH");
	execl("/bin/sh", "sh", "-c", xasprintf("exec rnicemu daemon %s", options), NULL);
	_exit(127);
}

static bool daemon_answers(const char *socket)
{
	int status = 1;

	if (!access(socket, F_OK))
		free(emu_shell(&status, "LD_PRELOAD= rnicemu show nics 2>&1"));
	return !status;
}

void emu_start(const char *options, ...)
{
	char *text = FORMATTED(options), *socket = xasprintf("%s/socket", emu_dir());
	struct rig_timer timer = rig_timer(rig_patience);

	ck_assert_msg(!daemon_pid, "this test has a daemon already");
	setenv(SOCKET_ENV, socket, true);
	unsetenv(QUIET_ENV);
	redirect_stderr("stderr");
	daemon_pid = fork();
	ck_assert_int_ge(daemon_pid, 0);
	if (!daemon_pid)
		exec_daemon(text);
	while (!daemon_answers(socket))
		if (waitpid(daemon_pid, NULL, WNOHANG) || !rig_tick(&timer))
			rig_fail("rnicemu daemon %s did not start: %s", text, emu_log());
	free(socket);
	free(text);
}

pid_t emu_pid(void)
{
	return daemon_pid;
}

int emu_kill(int signal)
{
	int status;

	ck_assert_int_gt(daemon_pid, 0);
	kill(daemon_pid, signal);
	ck_assert_int_eq(TEMP_FAILURE_RETRY(waitpid(daemon_pid, &status, 0)), daemon_pid);
	daemon_pid = 0;
	return status;
}

char *emu_stderr(void)
{
	return read_file(emu_dir(), "stderr");
}

char *emu_log(void)
{
	return read_file(emu_dir(), "log");
}

int emu_count_lines(const char *text, const char *pattern)
{
	char *anywhere = xasprintf("*%s*", pattern), *copy = xasprintf("%s", text), *rest;
	int count = 0;

	for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		count += !fnmatch(anywhere, line, 0);
	free(copy);
	free(anywhere);
	return count;
}

static void expect_line(const char *file, char *pattern)
{
	struct rig_timer timer = rig_timer(rig_patience);

	for (bool found = false; !found;) {
		char *text = read_file(emu_dir(), file);

		found = emu_count_lines(text, pattern);
		if (!found && !rig_tick(&timer))
			rig_fail("no line with '%s' in %s, which has: %s", pattern, file, text);
		free(text);
	}
	free(pattern);
}

void emu_expect_line(const char *pattern, ...)
{
	expect_line("stderr", FORMATTED(pattern));
}

void emu_expect_log(const char *pattern, ...)
{
	expect_line("log", FORMATTED(pattern));
}

void emu_expect_silence(void)
{
	char *text = emu_stderr();

	/* Some kernels have no write protection for it, such as Debian 12's on arm64. */
	if (emu_count_lines(text, "") >
	    emu_count_lines(text, "cannot have a userfaultfd (Operation not supported)"))
		rig_fail("standard error should be empty, but has: %s", text);
	free(text);
}

char *emu_shell(int *status, const char *command, ...)
{
	char *line = FORMATTED(command);
	FILE *stream = RIG_NEW(popen(line, "re"));
	char *output = read_all(stream);
	int ending = pclose(stream);
	int code = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);

	if (status)
		*status = code;
	else if (code)
		rig_fail("%s exited with %d: %s", line, code, output);
	free(line);
	return output;
}

char *emu_command(const char *arguments, ...)
{
	char *text = FORMATTED(arguments);
	char *output = emu_shell(NULL, "LD_PRELOAD= rnicemu %s", text);

	free(text);
	return output;
}

json_t *emu_json(const char *arguments, ...)
{
	char *text = FORMATTED(arguments), *output = emu_command("%s", text);
	json_error_t error;
	json_t *json = json_loads(output, 0, &error);

	if (!json)
		rig_fail("rnicemu %s printed no JSON (%s): %s", text, error.text, output);
	free(output);
	free(text);
	return json;
}

void emu_share_uars(void)
{
	setenv("MLX5_SHUT_UP_BF", "1", true);
}

void emu_setup(void)
{
	if (!mkdtemp(root))
		err(EXIT_FAILURE, "%s", root);
	/* A test that forgets emu_start() must not reach the user's own daemon. */
	setenv(SOCKET_ENV, xasprintf("%s/none", root), true);
}

static void print_file(const char *test, const char *name)
{
	char *dir = xasprintf("%s/%s", root, test), *text = read_file(dir, name), *rest;

	if (*text)
		printf("# %s of %s:\n", name, test);
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		printf("#   %s\n", line);
	free(text);
	free(dir);
}

void emu_cleanup(void)
{
	struct dirent **failed;
	int count = scandir(root, &failed, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (failed[i]->d_name[0] == '.')
			continue;
		print_file(failed[i]->d_name, "stderr");
		print_file(failed[i]->d_name, "log");
	}
	remove_tree(root);
}
