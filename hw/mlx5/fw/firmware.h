/*
 * A ConnectX's firmware, as whoever brings it commands sees it. It takes a command's bytes and
 * gives the reply's, and knows nothing of how they travel. All of this needs the NIC's lock.
 */
#pragma once

#include "hw/mtt.h"
#include "hw/nic.h"

struct firmware;
struct pci_slot;

/* Every command and every reply is at least this long. */
#define FW_HEADER_SIZE 8
#define FW_VECTORS 64

/* How a command names the memory of a queue or of a region. */
struct fw_memory_reference {
	const uint8_t *list; /* of big-endian page addresses, at the end of the command */
	size_t count;
	uint8_t page_shift;
	uint64_t first, length; /* as in struct mtt */
};

struct fw_caller {
	owner_t owner; /* of the objects that it creates, and of the lines that explain to it */
	/* Fills in `mtt`, with pages from malloc(). */
	int (*resolve)(const struct fw_caller *caller, const struct fw_memory_reference *reference,
		       struct mtt *mtt, struct refusal *why);
};

/* Its EQs interrupt through `slot`. NULL if memory has run out. */
struct firmware *fw_new(struct nic *nic, struct pci_slot *slot);
/* Makes it the NIC's front end, which gets the events and the frames that are not RoCE. */
void fw_attach(struct firmware *fw);
/* Destroys every object, revives a NIC that has failed, and waits for ENABLE_HCA. */
void fw_reset(struct firmware *fw);
/* After a reset, or before any command. It needs no lock. */
void fw_free(struct firmware *fw);

/*
 * `out` holds zeros on entry. A command that fails changes nothing, leaves a status and a syndrome
 * there, and is explained in a line.
 */
void fw_execute(struct firmware *fw, const struct fw_caller *caller, const uint8_t *in,
		size_t in_size, uint8_t *out, size_t out_size);

/* Whether the driver has asked for fw_announce_commands(), and so has stopped polling. */
bool fw_announces_commands(const struct firmware *fw);
/* Raises the event which says that the commands in these slots, one a bit, are complete. */
void fw_announce_commands(struct firmware *fw, uint32_t slots);

/* A store of 4 or 8 bytes to a UAR. */
void fw_write_uar(struct firmware *fw, uint32_t uar, uint32_t offset, const void *data,
		  size_t size);
