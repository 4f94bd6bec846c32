/* The commands for memory keys. A key is an index of 24 bits above a tag of 8. */
#pragma once

#include "hw/mtt.h"
#include "hw/nic.h"

/*
 * The physical key that always exists, and is in no PD. It is a local key for privileged QPs, and
 * for the extents that one of those, or a command, gave to a key.
 */
#define RESERVED_LKEY 0x200
/* With an iova of 0, the length of a key that covers every address. */
#define KEY_LENGTH_ALL UINT64_MAX
/* The most that an MKEY_KLM key holds. */
#define KEY_EXTENTS_MAX (1U << 20)
#define KEY_TAG_BITS 8
#define KEY_TAG_MASK 0xffU
/* An access passes through at most this many keys. */
#define KEY_DEPTH_MAX 4
#define ACCESS_RIGHTS                                                                \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)
#define ACCESS_WRITES (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* How a key translates. */
enum mkey_mode {
	MKEY_MTT,	/* by a list of pages */
	MKEY_KLM,	/* by a list of extents of other keys */
	MKEY_ON_DEMAND, /* by front_end_ops.page_fault */
	MKEY_PHYSICAL,	/* not at all, so only a privileged driver may have one */
	MKEY_DEVICE,	/* to the card's own memory, from an iova of 0 */
};

enum mkey_flag {
	MKEY_CHANGEABLE = 1 << 0,    /* a work request may change or invalidate it */
	MKEY_INVALIDATABLE = 1 << 1, /* a peer may, by SEND with invalidate */
	/*
	 * It is held to the rules for windows: of type 2 if it is invalidatable, otherwise of type
	 * 1. A driver that cannot say so gets a plain MKEY_KLM key, which binds just as well.
	 */
	MKEY_WINDOW = 1 << 2,
};

/* One piece of an MKEY_KLM key. */
struct key_extent {
	uint64_t addr;
	uint32_t key;
	uint32_t length;
	uint32_t stride; /* from one repeat to the next */
};

struct mkey_config {
	owner_t owner;
	void *cookie;
	const char *title; /* a string literal, for lines and tables: "region", "fast MR" */
	enum mkey_mode mode;
	unsigned int flags;
	uint8_t tag;
	bool valid;
	uint32_t pd;
	unsigned int access;
	/* For the pages or extents that it may be given later. They cost no memory until then. */
	uint32_t room;
	uint64_t iova, length; /* which the list must cover only while the key is valid */
	/*
	 * For MKEY_MTT. `shift` counts even with no pages. A list can take gigabytes, so a command
	 * that succeeds takes over what malloc() gave.
	 */
	struct mtt mtt;
	/* For MKEY_KLM, at creation. The device copies them. */
	const struct key_extent *extents;
	uint32_t extent_count;
	bool is_users;		 /* then its extents cannot name RESERVED_LKEY */
	uint64_t device_address; /* for MKEY_DEVICE, at creation */
};

enum mkey_change {
	MKEY_CHANGE_TAG = 1 << 0,
	MKEY_CHANGE_VALID = 1 << 1,
	MKEY_CHANGE_PD = 1 << 2,
	MKEY_CHANGE_ACCESS = 1 << 3,
	MKEY_CHANGE_TRANSLATION = 1 << 4, /* title, mode, iova, length and mtt */
};

struct mkey_status {
	owner_t owner;
	void *cookie;
	const char *title;
	enum mkey_mode mode;
	unsigned int flags;
	uint32_t key; /* with its present tag */
	bool valid;
	uint32_t pd;
	uint32_t qpn; /* that it is bound to, or NO_OBJECT */
	uint32_t room;
	unsigned int access;
	uint64_t iova, length;
	uint64_t entries; /* pages or extents */
	uint8_t page_shift;
};

int nic_create_mkey(struct nic *nic, const struct mkey_config *config, uint32_t *key,
		    struct refusal *why);
/*
 * These three ignore the tag of `key`. Freeing a long list takes time, so a caller that passes
 * `old_list` finds there what the key has let go of, or NULL, to free() after nic_unlock().
 */
int nic_modify_mkey(struct nic *nic, uint32_t key, const struct mkey_config *config,
		    unsigned int changes, void **old_list, struct refusal *why);
int nic_query_mkey(struct nic *nic, uint32_t key, struct mkey_status *status, struct refusal *why);
int nic_destroy_mkey(struct nic *nic, uint32_t key, void **old_list, struct refusal *why);

/* The card's own memory is handed out in such units, from addresses below DEVICE_MEMORY_SPACE. */
#define DEVICE_MEMORY_UNIT 64
#define DEVICE_MEMORY_SPACE (4 * MiB)

/* `bytes` stand for that memory, which the driver may use at any time, until it is freed. */
int nic_alloc_dm(struct nic *nic, uint64_t address, uint64_t length, uint8_t *bytes,
		 struct refusal *why);
int nic_free_dm(struct nic *nic, uint64_t address, struct refusal *why);
/* The lowest free address that is a multiple of `alignment`, or a negative errno. */
int64_t nic_find_free_dm(const struct nic *nic, uint64_t length, uint64_t alignment,
			 struct refusal *why);

/* One key on the way from an address to the bus. */
struct translation_step {
	struct mkey_status key;
	uint64_t address;
	uint64_t index, page; /* for MKEY_MTT, the entry and what it holds */
};

struct translation {
	unsigned int count;
	struct translation_step steps[KEY_DEPTH_MAX];
	uint64_t bus;
};

/* Walks one address as an access would, whatever its PD and rights. */
int nic_translate(struct nic *nic, uint32_t key, uint64_t address, struct translation *translation,
		  struct refusal *why);
/* Whether a queue of that PD could read the range by this lkey. */
int nic_check_range(struct nic *nic, uint32_t pd, uint32_t key, uint64_t address, uint64_t length,
		    struct refusal *why);

/* The same index with the next tag. */
static inline uint32_t key_rolled(uint32_t key)
{
	return (key & ~KEY_TAG_MASK) | ((key + 1) & KEY_TAG_MASK);
}

struct rights_text {
	char text[80];
};

/* "LOCAL_WRITE|REMOTE_READ", or "local read only". */
struct rights_text format_rights(unsigned int access);
