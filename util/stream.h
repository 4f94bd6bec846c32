/* Whole transfers on a blocking descriptor. Whoever writes has SIGPIPE ignored, or wants it. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <unistd.h>

/* False on an error, or if the stream ends first. */
static inline bool read_all(int fd, void *buf, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)buf + done, length - done));

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

static inline bool write_all(int fd, const void *buf, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t put =
			TEMP_FAILURE_RETRY(write(fd, (const char *)buf + done, length - done));

		if (put < 0)
			return false;
		done += put;
	}
	return true;
}
