/* The preload's settings. A program may clear its environment, or write its title over it. */
#include "verbs/preload/preload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

static struct {
	char socket_path[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
	bool quiet;
} at_start;

static __attribute__((constructor)) void remember_environment(void)
{
	const char *path = getenv(SOCKET_ENV);

	if (path)
		memcpy(at_start.socket_path, path, strnlen(path, sizeof(at_start.socket_path) - 1));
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
