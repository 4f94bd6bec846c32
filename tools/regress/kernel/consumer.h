/* The kernel's users of RDMA. Each has a target that serves the image, and an initiator. */
#pragma once

#include "tools/regress/kernel/disk.h"

/* A case that only these settings set apart. The last has no name. */
struct mode {
	const char *name;
	struct settings settings;
};

struct consumer {
	const char *name;
	const char *modules;	  /* all that it needs */
	const char *rdma_modules; /* those of them that use the device */
	const char *program;	  /* that it needs, or NULL */
	unsigned int least_depth, most_depth;
	/* Whether its initiator is sure to find a device again that has gone and come back. */
	bool outlives_device;
	const struct mode *modes;

	void (*start_target)(const struct settings *settings);
	/* Returns the path of the block device or the file. */
	const char *(*connect)(const struct settings *settings);
	/* Also after the connection has gone with its device. */
	void (*disconnect)(void);
	/* It has one of these. A server is stopped only for its modules to be unloaded. */
	void (*stop_target)(void);
	void (*stop_server)(void);
};

extern const struct consumer nvme_consumer, srp_consumer, iser_consumer, nfs_consumer;

/* nfs.c: replies that are no file's data. */
void sweep_nfs_metadata(struct disk *disk);

/* scsi.c: what SRP and iSER share. A portal group is a folder of the SCSI target's configfs. */

#define SCSI_MODULES "sd_mod target_core_file"
#define SCSI_TARGET "/sys/kernel/config/target"

/* Makes the group, with the image as its LUN 0. */
void scsi_make_group(const char *group);
/* Removes that, and the target that it is in. */
void scsi_remove_group(const char *group);
/* Waits for the one SCSI disk, and returns its path. */
const char *scsi_await_disk(void);
void scsi_await_no_host(void);

/* sweeps.c */

void sweep_sizes(struct disk *disk);
void sweep_unaligned(struct disk *disk);
void sweep_gaps(struct disk *disk);
void sweep_huge_pages(struct disk *disk);
void sweep_fragments(struct disk *disk);
void sweep_depth(struct disk *disk);
/* A little of each. */
void sweep_sample(struct disk *disk);
/* One exchange of several large transfers, which is long enough for a fault to come in it. */
void exchange_bulk(struct disk *disk);
