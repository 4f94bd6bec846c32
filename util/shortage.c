#include "util/shortage.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t descriptor_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

/* A new descriptor gets the lowest free number, so its number tells how many are left. */
bool descriptor_is_reserved(int fd, enum descriptor_reserve reserve)
{
	return (uint64_t)fd + reserve >= descriptor_limit();
}

int descriptor_keep(int fd, enum descriptor_reserve reserve, struct refusal *why)
{
	if (fd < 0)
		return refuse_descriptor(why, errno);
	if (!descriptor_is_reserved(fd, reserve))
		return fd;
	close(fd);
	return refuse_descriptor(why, EMFILE);
}

int refuse_descriptor(struct refusal *why, int err)
{
	if (err == ENOMEM)
		return refuse_memory(why, "a file");
	refuse_as(why, NOTE_EMULATOR, "daemon-descriptors", err,
		  "the daemon cannot open a descriptor: %s", strerror(err));
	if (err == EMFILE)
		refusal_append(
			why,
			" for its limit of %llu; close the devices and channels that are done with, or raise `ulimit -Hn` before it starts",
			(unsigned long long)descriptor_limit());
	return -err;
}

int refuse_memory(struct refusal *why, const char *what)
{
	return refuse_as(
		why, NOTE_EMULATOR, "daemon-memory", ENOMEM,
		"the daemon has no memory left for %s; destroy the objects that are done with, or raise its `ulimit -v` and `ulimit -d`",
		what);
}
