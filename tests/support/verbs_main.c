/* Puts the program under the preload, then runs its tests. */
#include "tests/support/emu.h"

#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#define PRELOAD BUILD_DIR "/.libs/librnicemu-preload.so"

/*
 * Read by ASan, if it is built in. It minds a preload ahead of its runtime, and tests leave their
 * objects to the end of the process. The daemon does not link this, so its leaks still count.
 */
const char *__asan_default_options(void); /* NOLINT: the name is ASan's */
const char *__asan_default_options(void)  /* NOLINT */
{
	return "verify_asan_link_order=0:detect_leaks=0";
}

static void prepend(const char *variable, const char *value)
{
	const char *old = getenv(variable);
	char *list = xasprintf("%s%s%s", value, old ? ":" : "", old ?: "");

	setenv(variable, list, true);
	free(list);
}

int main(int argc, char **argv)
{
	const char *lib_dir = getenv("RNICEMU_TEST_LIB_DIR");
	int status;

	if (!strstr(getenv("LD_PRELOAD") ?: "", PRELOAD)) {
		if (access(PRELOAD, R_OK))
			err(EXIT_FAILURE, PRELOAD);
		prepend("LD_PRELOAD", PRELOAD);
		prepend("PATH", BUILD_DIR);
		prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
		if (lib_dir && *lib_dir)
			prepend("LD_LIBRARY_PATH", lib_dir);
		execv("/proc/self/exe", argv);
		err(EXIT_FAILURE, "restarting under the preload");
	}
	emu_setup();
	status = test_run();
	emu_cleanup();
	return status;
}
