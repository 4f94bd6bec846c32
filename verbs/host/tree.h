/* Writes folders, files and links. The first error sticks, so callers check once, at the end. */
#pragma once

#include <sys/types.h>

#include "util/base.h"

struct folder {
	int fd;
	int *error;
};

/* Makes what is missing of the relative `path`, and opens it. */
struct folder folder_make(struct folder parent, const char *path);
void folder_close(struct folder folder);
/* Replaces the content in place, so that a reader who holds the file open sees it. */
void folder_write(struct folder folder, const char *name, mode_t mode, const void *data,
		  size_t size);
/* Puts a new file in its place in one step. Other names of the old one keep what they had. */
void folder_replace(struct folder folder, const char *name, mode_t mode, const void *data,
		    size_t size);
/* A read-only file of one line. */
void folder_print(struct folder folder, const char *name, const char *format, ...) PRINTF(3, 4);
void folder_symlink(struct folder folder, const char *name, const char *format, ...) PRINTF(3, 4);
/* A second name for a file: much cheaper than a copy. */
void folder_link(struct folder folder, const char *name, const char *existing);
void folder_fifo(struct folder folder, const char *name, mode_t mode);
/* Removes `path` and all below it, following no links. */
void tree_remove(const char *path);
