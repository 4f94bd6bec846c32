/* What the daemon, which writes the tree under the root, and the preload agree on. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The nodes here are FIFOs with the mode of the files that they open. */
#define DEVICE_FOLDER "/dev/infiniband"
#define RDMA_CM_NODE "rdma_cm"

/* A descriptor shows only its kind, so all uverbs files have one number. */
#define UVERBS_MAJOR 231
#define UVERBS_MINOR 192
#define RDMA_CM_MAJOR 10
#define RDMA_CM_MINOR 58

/* The tree is written at the first REQUEST_SYSFS, and this entry last. */
#define TREE_COMPLETE DEVICE_FOLDER "/" RDMA_CM_NODE

/* The mode of a file whose content changes. REQUEST_SYSFS rewrites it in place. */
#define LIVE_MARK (S_IFREG | S_ISVTX | 0644)
/* The mode of a file that can be opened, and whose reads fail with EINVAL. */
#define UNREADABLE_MARK (S_IFREG | S_ISVTX | 0444)

/* There from the start: a struct alias for each NIC that is in 127/8 or on the switch. */
#define ALIAS_FILE "/aliases"

struct alias {
	char name[IF_NAMESIZE];
	struct in6_addr gid;
	uint8_t prefix_length; /* in bits of its family */
	bool on_switch;
};
