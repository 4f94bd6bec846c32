#include "util/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define POLL_MSEC 250

static int await_room(int fd, const _Atomic bool *closing)
{
	struct pollfd file = { .fd = fd, .events = POLLOUT };

	for (int waited = 0; waited < STALLED_SECONDS * 1000; waited += *closing ? POLL_MSEC : 0)
		if (poll(&file, 1, POLL_MSEC) > 0)
			return 0;
	return -ETIMEDOUT;
}

int write_all(int fd, const void *data, size_t length, const _Atomic bool *closing)
{
	/* A pipe that polls as writable has room for PIPE_BUF bytes, and could block on more. */
	size_t most = fcntl(fd, F_GETFL) & O_NONBLOCK ? SIZE_MAX : PIPE_BUF;

	for (const char *at = data, *end = at + length; at < end;) {
		int err = await_room(fd, closing);
		ssize_t written;

		if (err)
			return err;
		written = write(fd, at, MIN(most, (size_t)(end - at)));
		if (written >= 0)
			at += written;
		else if (errno != EAGAIN && errno != EINTR)
			return -errno;
	}
	return 0;
}

const char *write_error_text(int err)
{
	return err == ETIMEDOUT ? "its reader has stopped reading" : strerror(err);
}
