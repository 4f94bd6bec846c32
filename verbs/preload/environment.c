/* The preload's settings. A program may clear its environment, or write its title over it. */
#include "verbs/preload/preload.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

static struct {
	char socket_path[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
	bool quiet;
	uint64_t run;
	uid_t preload_owner;
} at_start;

static void look_at_own_file(const char *path)
{
	const char *name = basename(path);
	struct stat st;

	if (!syscall(SYS_newfstatat, AT_FDCWD, path, &st, 0))
		at_start.preload_owner = st.st_uid;
	if (!strcmp(name, EXPORTED_PRELOAD))
		snprintf(at_start.socket_path, sizeof(at_start.socket_path), "%.*s" EXPORTED_SOCKET,
			 (int)(name - path), path);
}

static __attribute__((constructor)) void remember_environment(void)
{
	const char *path = getenv(SOCKET_ENV);
	Dl_info self;

	if (dladdr(&at_start, &self))
		look_at_own_file(self.dli_fname);
	if (path)
		snprintf(at_start.socket_path, sizeof(at_start.socket_path), "%s", path);
	at_start.run = strtoull(getenv(RUN_ENV) ?: "0", NULL, 16);
	at_start.quiet = getenv(QUIET_ENV);
}

const char *daemon_socket_path(void)
{
	const char *path = getenv(SOCKET_ENV) ?: at_start.socket_path;

	return *path ? path : NULL;
}

bool lines_are_quiet(void)
{
	return getenv(SOCKET_ENV) ? getenv(QUIET_ENV) != NULL : at_start.quiet;
}

uint64_t run_number(void)
{
	return at_start.run;
}

uid_t preload_owner(void)
{
	return at_start.preload_owner;
}

bool runs_under_valgrind(void)
{
	return strstr(getenv("LD_PRELOAD") ?: "", "/vgpreload_core");
}
