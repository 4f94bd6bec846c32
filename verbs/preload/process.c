/* Calls that change whose memory the daemon reaches, or whether it may. */
#include "verbs/preload/preload.h"

#include <alloca.h>
#include <stdarg.h>
#include <sys/prctl.h>

/* The process that named a tracer of its own. Yama has one slot, which no child inherits. */
static _Atomic pid_t chose_tracer;

void allow_tracer(pid_t daemon)
{
	/* Without Yama this fails, and is not needed. */
	if (chose_tracer != getpid())
		syscall(SYS_prctl, PR_SET_PTRACER, daemon, 0, 0, 0);
}

EXPORT int prctl(int option, ...)
{
	unsigned long arg[4];
	va_list args;

	va_start(args, option);
	for (int i = 0; i < 4; i++)
		arg[i] = va_arg(args, unsigned long);
	va_end(args);
	if (option == PR_SET_PTRACER)
		chose_tracer = arg[0] ? getpid() : 0;
	return REAL(prctl)(option, arg[0], arg[1], arg[2], arg[3]);
}

/* The pid outlives the address space, and the daemon sees the hang-up only after the switch. */
static void stop_dma(bool stop)
{
	if (daemon_attached())
		daemon_call((struct request){ .op = REQUEST_EXEC, .length = stop }, NULL, NULL);
}

#define EXEC_HOOK(name, parameters, ...)          \
	EXPORT int name parameters                \
	{                                         \
		int result;                       \
                                                  \
		stop_dma(true);                   \
		result = REAL(name)(__VA_ARGS__); \
		stop_dma(false);                  \
		return result;                    \
	}

EXEC_HOOK(execv, (const char *path, char *const argv[]), path, argv)
EXEC_HOOK(execvp, (const char *file, char *const argv[]), file, argv)
EXEC_HOOK(execve, (const char *path, char *const argv[], char *const envp[]), path, argv, envp)
EXEC_HOOK(execvpe, (const char *file, char *const argv[], char *const envp[]), file, argv, envp)
EXEC_HOOK(fexecve, (int fd, char *const argv[], char *const envp[]), fd, argv, envp)
EXEC_HOOK(execveat, (int dir, const char *path, char *const argv[], char *const envp[], int flags),
	  dir, path, argv, envp, flags)

static int exec_list(int (*exec)(const char *, char *const[], char *const[]), bool has_env,
		     const char *path, const char *first, va_list args)
{
	size_t count = 1;
	va_list counting;
	char **argv;

	va_copy(counting, args);
	for (const char *arg = first; arg; arg = va_arg(counting, char *))
		count++;
	va_end(counting);
	argv = alloca(count * sizeof(*argv));
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(args, char *);
	return exec(path, argv, has_env ? va_arg(args, char **) : environ);
}

#define EXEC_LIST_HOOK(name, exec, has_env)                         \
	EXPORT int name(const char *path, const char *arg, ...)     \
	{                                                           \
		va_list args;                                       \
		int result;                                         \
                                                                    \
		va_start(args, arg);                                \
		result = exec_list(exec, has_env, path, arg, args); \
		va_end(args);                                       \
		return result;                                      \
	}

EXEC_LIST_HOOK(execl, execve, false)
EXEC_LIST_HOOK(execle, execve, true)
EXEC_LIST_HOOK(execlp, execvpe, false)
