/*
 * Checked I/O through a consumer. The target serves a file in memory, the image, so each direction
 * is checked by itself, and two mistakes cannot cancel out. Between exchanges the image and the
 * buffers hold zeros, which the data never does.
 */
#pragma once

#include <sys/uio.h>

#include "tools/regress/kernel/suite.h"

#define IMAGE_FOLDER "/run/regress/export"
#define IMAGE_NAME "image"
#define IMAGE IMAGE_FOLDER "/" IMAGE_NAME
#define IMAGE_SIZE (8 * MiB)
#define MAX_TRANSFER (4 * MiB)
#define MAX_EXCHANGE 512

struct disk {
	int fd;		    /* for direct I/O, through the initiator */
	unsigned int unit;  /* lengths and positions are multiples of it */
	unsigned int align; /* and addresses of this */
	uint8_t *image;
	uint64_t bytes_moved;
	bool may_fail;	     /* an error is then no failure, though wrong data still is */
	const char *fault;   /* a rule to set just before the next exchange's writes */
	bool fault_on_reads; /* or its reads */
};

/* One system call's worth. */
struct transfer {
	const struct iovec *pieces;
	int count;
	uint64_t position;
};

/* Makes an empty image. */
void disk_create(struct disk *disk);
/* Opens a block device or a file that leads to the image. */
void disk_open(struct disk *disk, const char *path);
/* Writes all at once, checks the image, reads all back at once, and checks the buffers. */
void exchange(struct disk *disk, const struct transfer *transfers, size_t count);
/* Fails if anything was written where no transfer was. */
void disk_check_untouched(const struct disk *disk);
