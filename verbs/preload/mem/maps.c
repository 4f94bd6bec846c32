#include "verbs/preload/mem/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

void open_maps(struct maps_reader *maps)
{
	maps->fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	maps->next = maps->length = 0;
}

void close_maps(const struct maps_reader *maps)
{
	int saved_errno = errno;

	syscall(SYS_close, maps->fd);
	errno = saved_errno;
}

/* As much of the next line as fits. */
static bool read_line(struct maps_reader *maps, char *line, size_t size)
{
	for (size_t used = 0;;) {
		char byte;

		if (maps->next == maps->length) {
			long length = syscall(SYS_read, maps->fd, maps->bytes, sizeof(maps->bytes));

			if (length <= 0)
				return false;
			maps->next = 0;
			maps->length = length;
		}
		byte = maps->bytes[maps->next++];
		line[used] = '\0';
		if (byte == '\n')
			return true;
		if (used + 1 < size)
			line[used++] = byte;
	}
}

/* "start-end perms offset major:minor inode name" */
bool read_mapping(struct maps_reader *maps, struct file_mapping *mapping)
{
	unsigned int major;
	char line[128], *at;

	if (!read_line(maps, line, sizeof(line)))
		return false;
	mapping->range.start = strtoul(line, &at, 16);
	mapping->range.end = strtoul(at + 1, &at, 16);
	mapping->is_shared_writable = at[2] == 'w' && at[4] == 's';
	mapping->offset = strtoull(at + strlen(" rwxp"), &at, 16);
	major = strtoul(at, &at, 16);
	mapping->device = makedev(major, strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	mapping->is_segment = strstr(at, " /SYSV");
	return true;
}
