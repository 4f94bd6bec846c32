#include "tools/cli/environment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "hw/model.h"
#include "tools/cli/cli.h"
#include "verbs/preload/protocol.h"

#define PRELOAD_NAME "librnicemu-preload.so"
/* What the dynamic loader takes for separators and substitutions in a path. It has no escapes. */
#define LOADER_SYNTAX ":;$"

static const char *changed[8];

static void set(const char *name, const char *value)
{
	size_t i = 0;

	while (changed[i] && strcmp(changed[i], name) != 0)
		i++;
	changed[i] = name;
	setenv(name, value, true);
}

/* To a list that colons separate. */
static void prepend(const char *name, const char *item)
{
	const char *old = getenv(name) ?: "";
	size_t length = strlen(item);
	bool there = !strncmp(old, item, length) && (!old[length] || old[length] == ':');
	char *value = xasprintf("%s%s%s", there ? "" : item, there || !old[0] ? "" : ":", old);

	set(name, value);
	free(value);
}

/* As the exported preload does, unless the variable names another. */
static void use_socket_beside(const char *preload)
{
	char *path = xasprintf("%.*s" EXPORTED_SOCKET, (int)(basename(preload) - preload), preload);

	setenv(SOCKET_ENV, path, false);
	free(path);
}

void environment_leave_preload(char **argv)
{
	const char *old = getenv("LD_PRELOAD") ?: "";
	char *list = xasprintf("%s", old), *kept = xzalloc(strlen(old) + 2), *end = kept;
	bool found = false;

	for (char *rest = list, *item; (item = strsep(&rest, ": "));) {
		if (!strcmp(basename(item), EXPORTED_PRELOAD))
			use_socket_beside(item);
		if (!strcmp(basename(item), PRELOAD_NAME) ||
		    !strcmp(basename(item), EXPORTED_PRELOAD))
			found = true;
		else if (item[0])
			end = stpcpy(stpcpy(end, end == kept ? "" : ":"), item);
	}
	if (found) {
		setenv("LD_PRELOAD", kept, true);
		execv(self_path(), argv);
		die("cannot run %s: %s", self_path(), strerror(errno));
	}
	free(list);
	free(kept);
}

/* It goes last, because a sanitizer's runtime must be first. */
static void add_preload(void)
{
	char *path = own_file(".libs/" PRELOAD_NAME, PKGLIB_FROM_BIN), *value;
	const char *old = getenv("LD_PRELOAD") ?: "", *entry = path;

	if (strpbrk(path, LOADER_SYNTAX))
		die("cannot preload %s: the loader allows none of '%s' in a path", path,
		    LOADER_SYNTAX);
	/* A space separates entries of LD_PRELOAD, but not of the search path. */
	if (strchr(path, ' ')) {
		*strrchr(path, '/') = '\0';
		prepend("LD_LIBRARY_PATH", path);
		entry = PRELOAD_NAME;
	}
	value = xasprintf("%s%s%s", old, old[0] ? ":" : "", entry);
	set("LD_PRELOAD", value);
	free(value);
	free(path);
}

/*
 * libibverbs looks for providers where it was configured to be installed, which may hold none or
 * another build's. Those in RDMAV_DRIVERS come first, and it adds the "-rdmavN.so" itself.
 */
static void add_providers(const char *folder)
{
	DIR *dir = opendir(folder);

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		char vendor[16], *stem;
		int matched = 0;

		sscanf(entry->d_name, "lib%15[^-]-rdmav%*[0-9].so%n", vendor, &matched);
		if (!matched || entry->d_name[matched] || !model_find(vendor))
			continue;
		stem = xasprintf("%s/lib%s", folder, vendor);
		prepend("RDMAV_DRIVERS", stem);
		free(stem);
	}
	if (dir)
		closedir(dir);
}

void environment_add_rdma_core(const char *lib_dir)
{
	char *folder = realpath(lib_dir, NULL), *path;

	if (!folder)
		usage_error("--lib-dir %s: %s", lib_dir, strerror(errno));
	if (strpbrk(folder, LOADER_SYNTAX))
		usage_error("--lib-dir %s: the loader allows none of '%s' in a path", folder,
			    LOADER_SYNTAX);
	path = xasprintf("%s/libibverbs.so.1", folder);
	if (access(path, R_OK))
		usage_error("--lib-dir %s: there is no libibverbs.so.1 in that folder", lib_dir);
	prepend("LD_LIBRARY_PATH", folder);
	add_providers(folder);
	free(path);
	path = xasprintf("%s/libibverbs", folder);
	add_providers(path);
	free(path);
	free(folder);
}

void environment_enter(const char *socket_path, bool quiet)
{
	add_preload();
	set(SOCKET_ENV, socket_path);
	/* Otherwise a program built with ASan aborts under any preload. */
	prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
	if (quiet)
		set(QUIET_ENV, "1");
}

/* The copy takes its name in one step, as running clients have the old one mapped. */
static bool copy_preload(const char *target)
{
	char *source = own_file(".libs/" PRELOAD_NAME, PKGLIB_FROM_BIN);
	char *partial = xasprintf("%s.XXXXXX", target);
	int in = open(source, O_RDONLY | O_CLOEXEC), out = mkostemp(partial, O_CLOEXEC);
	ssize_t copied = -1;
	bool done;

	while (in >= 0 && out >= 0 && (copied = sendfile(out, in, NULL, GiB)) > 0)
		;
	done = !copied && !fchmod(out, 0644) && !rename(partial, target);
	if (!done)
		complain("cannot copy %s to %s: %s", source, target, strerror(errno));
	if (!done && out >= 0)
		unlink(partial);
	if (in >= 0)
		close(in);
	if (out >= 0)
		close(out);
	free(partial);
	free(source);
	return done;
}

void environment_export(const char *folder)
{
	char *preload = xasprintf("%s/" EXPORTED_PRELOAD, folder);
	char *socket_path = xasprintf("%s/" EXPORTED_SOCKET, folder);

	if (mkdir(folder, 0755) && errno != EEXIST)
		die("--export %s: %s", folder, strerror(errno));
	if (!copy_preload(preload))
		exit(EXIT_FAILURE);
	setenv(SOCKET_ENV, socket_path, true);
	free(socket_path);
	free(preload);
}

void environment_print(void)
{
	for (const char **name = changed; *name; name++) {
		printf("export %s='", *name);
		for (const char *at = getenv(*name) ?: ""; *at; at++) {
			if (*at == '\'')
				fputs("'\\''", stdout);
			else
				putchar(*at);
		}
		puts("';");
	}
}
