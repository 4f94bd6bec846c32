/* rnicemu run: a command under the preload, with the user's daemon or one of its own. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/environment.h"
#include "tools/cli/launch.h"
#include "tools/cli/mistakes.h"
#include "tools/cli/reach.h"

/* Long enough for the next command of a script, or for a person to repeat one. */
#define LINGER (3 * SEC)
#define JOIN_ATTEMPTS 10

static _Noreturn void execute(char **command, pid_t parent)
{
	int err;

	/* It shares our fate, as if we had become it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		raise(SIGKILL);
	execvp(command[0], command);
	err = errno;
	complain("cannot run '%s': %s", command[0], strerror(err));
	_exit(err == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* A terminal signals its whole foreground group, but tells only the session leader of a hang-up. */
static bool child_has_it_too(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL && info->si_signo != SIGALRM &&
	       (info->si_signo != SIGHUP || getsid(0) != getpid());
}

/* Returns its wait status, having passed on signals meanwhile. */
static int supervise(char **command, sighandler_t inherited_sigchld)
{
	static const int kept[] = { SIGTSTP, SIGTTIN, SIGTTOU };
	pid_t parent = getpid(), child;
	sigset_t passed, old;
	int status;

	sigfillset(&passed);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		sigdelset(&passed, kept[i]);
	sigprocmask(SIG_BLOCK, &passed, &old);
	child = fork();
	if (child < 0) {
		complain("cannot run '%s': %s", command[0], strerror(errno));
		return W_EXITCODE(EXIT_NOT_EXECUTABLE, 0);
	}
	if (!child) {
		signal(SIGCHLD, inherited_sigchld);
		sigprocmask(SIG_SETMASK, &old, NULL);
		execute(command, parent);
	}
	while (waitpid(child, &status, WNOHANG) != child) {
		siginfo_t info;

		if (sigwaitinfo(&passed, &info) > 0 && info.si_signo != SIGCHLD &&
		    !child_has_it_too(&info))
			kill(child, info.si_signo);
	}
	/* What is pending was meant for the command. Later ones end a wait for the daemon. */
	while (sigtimedwait(&passed, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &old, NULL);
	return status;
}

/* Dying of the same signal is what tells a shell to leave its loop on Ctrl-C. */
static int exit_like(int status)
{
	sigset_t set;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

/* The daemon may be starting or leaving at this moment, and others may be doing the same as we. */
static int join_daemon(struct launch *launch, struct refusal *why)
{
	int connection = client_connect(launch->location.socket, why);

	launch->config.linger = LINGER;
	for (int i = 0; i < JOIN_ATTEMPTS && connection == -ECONNREFUSED; i++) {
		int err = launch_detached(launch, why);

		if (err && err != -EALREADY)
			return err;
		connection = client_connect(launch->location.socket, why);
	}
	return connection;
}

/* 0 if the daemon has gone. */
static json_int_t count_findings(int connection)
{
	json_t *status = ask_status(connection);
	json_int_t findings = json_count(status, "findings");

	json_decref(status);
	return findings;
}

static bool has_our_options(const struct launch *launch, const json_t *status)
{
	json_t *ours = json_text(launch->options);
	bool same = json_equal(ours, json_object_get(status, "options"));

	json_decref(ours);
	return same;
}

static int join_with_options(struct launch *launch, struct refusal *why)
{
	int connection = join_daemon(launch, why);
	json_t *status = connection >= 0 && launch->configured ? ask_status(connection) : NULL;

	if (status && !has_our_options(launch, status)) {
		close(connection);
		connection = refuse(
			why, "other-options", EBUSY,
			"--share: your daemon is already running with %s; give the same or none, or end it with `rnicemu stop`",
			options_of(status));
	}
	json_decref(status);
	return connection;
}

/* A client that fails beside a server with the same options was most likely meant to reach it. */
static void suggest_sharing(const struct launch *launch)
{
	json_t *daemons = list_private_daemons(), *status;
	const char *path;

	json_object_foreach(daemons, path, status) {
		if (has_our_options(launch, status)) {
			complain(
				"another `rnicemu run` has the same options, but NICs of its own; if the two commands should reach each other, add --share to both");
			break;
		}
	}
	json_decref(daemons);
}

struct run {
	struct launch launch;
	struct mistakes mistakes;
	bool is_private;
	char **command;
};

static int run_command(struct run *run)
{
	sighandler_t inherited_sigchld = signal(SIGCHLD, SIG_DFL);
	struct launch *launch = &run->launch;
	struct refusal why;
	/* A pid, or the connection that keeps a shared daemon from leaving. */
	int daemon =
		run->is_private ? launch_private(launch, &why) : join_with_options(launch, &why);
	json_int_t findings = 0;
	int status, verdict, mistaken;

	if (daemon < 0) {
		complain("%s", why.text);
		return EXIT_NO_DAEMON;
	}
	if (!run->is_private)
		findings = count_findings(daemon);
	status = supervise(run->command, inherited_sigchld);
	mistaken = mistakes_verdict(&run->mistakes, launch->location.socket, run->command[0]);
	if (run->is_private)
		verdict = launch_end_private(launch, daemon);
	else
		verdict = count_findings(daemon) > findings ? EXIT_FINDINGS : 0;
	if (verdict == EXIT_FINDINGS)
		complain("--strict had findings while '%s' ran", run->command[0]);
	if (run->is_private && WIFEXITED(status) && WEXITSTATUS(status) && isatty(STDERR_FILENO))
		suggest_sharing(launch);
	if (mistaken && WIFEXITED(status))
		return mistaken;
	return exit_like(status) ?: verdict;
}

int run_main(int argc, char **argv)
{
	static const struct option options[] = {
		LAUNCH_OPTIONS,
		{ "quiet", no_argument, NULL, 'q' },
		{ "lib-dir", required_argument, NULL, 'l' },
		{ "share", no_argument, NULL, 's' },
		{ "error-exitcode", required_argument, NULL, 'e' },
		{ "allow", required_argument, NULL, 'a' },
		{ 0 },
	};
	static struct run run;
	bool quiet = false, share = false;

	for (int option; (option = next_leading_option(argc, argv, options)) != -1;) {
		if (option == 'q')
			quiet = true;
		else if (option == 'l')
			environment_add_rdma_core(optarg);
		else if (option == 's')
			share = true;
		else if (option == 'e')
			run.mistakes.exit_status =
				(int)number_option("--error-exitcode", optarg, UINT8_MAX);
		else if (option == 'a')
			mistakes_allow(&run.mistakes, optarg);
		else
			launch_option(&run.launch, option, optarg);
	}
	if (optind == argc)
		usage_error("run needs a COMMAND; try `rnicemu run ibv_devinfo`");
	run.command = argv + optind;
	run.is_private = run.launch.configured && !share;
	if (run.is_private)
		socket_path_private(&run.launch.location);
	else
		socket_path_shared(&run.launch.location);
	launch_complete(&run.launch);
	mistakes_start(&run.mistakes);
	environment_enter(run.launch.location.socket, quiet);
	if (!quiet)
		warn_if_out_of_reach(run.command[0]);
	return run_command(&run);
}
