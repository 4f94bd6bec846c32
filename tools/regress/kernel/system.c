#include "tools/regress/kernel/system.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <paths.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/text.h"

/* Each look at a condition takes processor time from the kernel that is to bring it about. */
#define PAUSE (50 * MSEC)
#define ADDRESS_AS_GID "0000:0000:0000:0000:0000:ffff:c000:0201"
#define GIDS_SEARCHED 8

long checked(long result, const char *call)
{
	if (result < 0)
		rig_fail("%s: %s", call, strerror(errno));
	return result;
}

const char *text_of(const char *format, ...)
{
	char text[1024] = "";
	va_list args;

	va_start(args, format);
	text_vappend(text, sizeof(text), format, args);
	va_end(args);
	return xasprintf("%s", text);
}

bool exists(const char *path)
{
	return !access(path, F_OK);
}

const char *first_match(const char *pattern)
{
	glob_t found;
	const char *path = glob(pattern, 0, NULL, &found) ? NULL : text_of("%s", found.gl_pathv[0]);

	globfree(&found);
	return path;
}

const char *read_line(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[256];
	bool got = file && fgets(line, sizeof(line), file);

	if (file)
		fclose(file);
	return text_of("%s", got ? text_trim(line) : "");
}

uint64_t read_number(const char *path)
{
	const char *line = read_line(path);

	if (!*line)
		rig_fail("cannot read %s", path);
	return strtoull(line, NULL, 0);
}

int try_write(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC), err = 0;

	if (fd < 0)
		return errno;
	if (write(fd, text, strlen(text)) < 0)
		err = errno;
	close(fd);
	return err;
}

void write_text(const char *path, const char *text)
{
	int err = try_write(path, text);

	if (err)
		rig_fail("writing '%.*s' to %s: %s", (int)strcspn(text, "\n"), text, path,
			 strerror(err));
}

/* Calls `take` with each word. */
static void for_each_word(const char *list, void (*take)(char *word, const char *context),
			  const char *context)
{
	char *copy = xasprintf("%s", list ?: ""), *rest = copy;

	for (char *word; (word = strtok_r(rest, " ", &rest));)
		take(word, context);
	free(copy);
}

static void set_attribute(char *assignment, const char *folder)
{
	const char *path = strsep(&assignment, "=");

	write_text(text_of("%s/%s", folder, path), assignment);
}

void set_attributes(const char *folder, const char *list)
{
	for_each_word(list, set_attribute, folder);
}

void make_folder(const char *path)
{
	for (const char *end = path; *end;) {
		const char *part;

		end = strchrnul(end + 1, '/');
		part = text_of("%.*s", (int)(end - path), path);
		if (!exists(part) && mkdir(part, 0755))
			rig_fail("cannot make %s: %s", part, strerror(errno));
	}
}

void mount_once(const char *type, const char *folder)
{
	struct statx status;

	make_folder(folder);
	CHECKED(statx(AT_FDCWD, folder, 0, 0, &status));
	if (!(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) && mount(type, folder, type, 0, NULL))
		rig_fail("cannot mount %s on %s: %s", type, folder, strerror(errno));
}

pid_t start_command(const char *command)
{
	const char *argv[] = { "sh", "-c", text_of("exec </dev/null; %s", command), NULL };
	pid_t pid;

	RIG_OK(posix_spawn(&pid, _PATH_BSHELL, NULL, NULL, (char **)argv, environ));
	return pid;
}

bool await_process(pid_t pid)
{
	int status;

	CHECKED(waitpid(pid, &status, 0));
	return status == 0;
}

void run_command(const char *command)
{
	if (!await_process(start_command(command)))
		rig_fail("`%s` failed", command);
}

bool is_module(const char *name)
{
	return exists(text_of("/sys/module/%s/initstate", name));
}

static void load_module(char *name, const char *unused)
{
	if (is_module(name) || await_process(start_command(text_of("exec modprobe %s", name))))
		return;
	if (await_process(start_command(text_of("exec modprobe -qn %s", name))))
		rig_fail("the module %s does not load", name);
	skip_case("the kernel has no %s", name);
}

void load_modules(const char *names)
{
	for_each_word(names, load_module, NULL);
}

/* The last user of a module may go a moment after the call that removed it. */
static void unload_module(char *name, const char *unused)
{
	WAIT_FOR(!is_module(name) || !syscall(SYS_delete_module, name, O_NONBLOCK),
		 text_of("the module %s to be unloaded (%s)", name, strerror(errno)));
}

void unload_modules(const char *names)
{
	for_each_word(names, unload_module, NULL);
}

void log_blocked_tasks(void)
{
	try_write("/proc/sysrq-trigger", "w");
}

void pause_or_fail(const struct rig_timer *timer, const char *what)
{
	if (monotonic_now() - timer->start > timer->limit) {
		log_blocked_tasks();
		rig_fail("waited %" PRIu64 " s for %s", timer->limit / SEC, what);
	}
	usleep(PAUSE / USEC);
}

static const char *interface_folder(void)
{
	return first_match(DEVICE_FOLDER "/device/net/*");
}

uint64_t interface_index(void)
{
	const char *folder = interface_folder();

	return folder ? strtoull(read_line(text_of("%s/ifindex", folder)), NULL, 10) : 0;
}

static bool has_roce_v2_gid(void)
{
	for (int i = 0; i < GIDS_SEARCHED; i++)
		if (!strcmp(read_line(text_of(PORT_FOLDER "/gids/%d", i)), ADDRESS_AS_GID) &&
		    strstr(read_line(text_of(PORT_FOLDER "/gid_attrs/types/%d", i)), "v2"))
			return true;
	return false;
}

void restore_network(void)
{
	const char *folder, *name;

	WAIT_FOR((folder = interface_folder()), DEVICE " and its network interface");
	name = basename(folder);
	run_command(text_of("ip=\"/run/rnicemu/busybox ip\"; $ip address replace " ADDRESS
			    "/24 dev %s && $ip link set %s up",
			    name, name));
	WAIT_FOR(strstr(read_line(PORT_FOLDER "/state"), "ACTIVE"), "the port to be active");
	WAIT_FOR(has_roce_v2_gid(), "the RoCE v2 GID of " ADDRESS);
}
