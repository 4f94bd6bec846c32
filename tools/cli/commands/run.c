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
	struct refusal why;
	json_t *status = ask_daemon(connection, json_pack("{ss}", "command", "daemon"), &why);
	json_int_t findings = json_count(status, "findings");

	json_decref(status);
	return findings;
}

static int run(struct launch *launch, char **command)
{
	sighandler_t inherited_sigchld = signal(SIGCHLD, SIG_DFL);
	struct refusal why;
	/* A pid, or the connection that keeps a shared daemon from leaving. */
	int daemon = launch->configured ? launch_private(launch, &why) : join_daemon(launch, &why);
	json_int_t findings = 0;
	int status, verdict;

	if (daemon < 0) {
		complain("%s", why.text);
		return EXIT_NO_DAEMON;
	}
	if (!launch->configured)
		findings = count_findings(daemon);
	status = supervise(command, inherited_sigchld);
	if (launch->configured)
		verdict = launch_end_private(launch, daemon);
	else
		verdict = count_findings(daemon) > findings ? EXIT_FINDINGS : 0;
	if (verdict == EXIT_FINDINGS)
		complain("--strict had findings while '%s' ran", command[0]);
	return exit_like(status) ?: verdict;
}

int run_main(int argc, char **argv)
{
	static const struct option options[] = {
		LAUNCH_OPTIONS,
		{ "quiet", no_argument, NULL, 'q' },
		{ "lib-dir", required_argument, NULL, 'l' },
		{ 0 },
	};
	static struct launch launch;
	bool quiet = false;

	for (int option; (option = next_leading_option(argc, argv, options)) != -1;) {
		if (option == 'q')
			quiet = true;
		else if (option == 'l')
			environment_add_rdma_core(optarg);
		else
			launch_option(&launch, option, optarg);
	}
	if (optind == argc)
		usage_error("run needs a COMMAND; try `rnicemu run ibv_devinfo`");
	launch_complete(&launch);
	if (launch.configured)
		socket_path_private(&launch.location);
	else
		socket_path_shared(&launch.location);
	environment_enter(launch.location.socket, quiet);
	return run(&launch, argv + optind);
}
