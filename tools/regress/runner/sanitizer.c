/* A sanitizer's runtime must be loaded before libc, and only the libraries under test ask for it.
 */
#include <stdlib.h>

#include "tools/regress/runner/regress.h"

static bool is_runtime(const char *name)
{
	static const char *const runtimes[] = { "libasan.so", "libtsan.so", "libclang_rt." };

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (starts_with(name, runtimes[i]))
			return true;
	return false;
}

/* ldd prints a line such as "\tlibasan.so.8 => /lib/libasan.so.8 (0x7f00)" for each library. */
static char *runtime_in(const char *listing)
{
	char *path = NULL;

	for (char *line; !path && (line = next_tagged(&listing, "\t")); free(line)) {
		char *arrow = strstr(line, " => /"), *address = strrchr(line, '(');

		if (is_runtime(line) && arrow && address > arrow) {
			arrow += strlen(" => ");
			path = xasprintf("%.*s", (int)(address - 1 - arrow), arrow);
		}
	}
	return path;
}

char *sanitizer_runtime(const char *lib_dir)
{
	static const char script[] =
		"cd \"$0\" && ldd ./libibverbs.so.1 ./lib*-rdmav*.so libibverbs/lib*-rdmav*.so";
	char *listing = output_of((const char *[]){ "/bin/sh", "-c", script, lib_dir, NULL });
	char *path = runtime_in(listing);

	free(listing);
	return path;
}
