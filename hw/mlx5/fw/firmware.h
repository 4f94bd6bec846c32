/*
 * A ConnectX's firmware, as whoever brings it commands sees it. It takes a command's bytes and
 * gives the reply's, and knows nothing of how they travel. All of this needs the NIC's lock.
 */
#pragma once

#include "hw/mlx5/fw/eqe.h"
#include "hw/nic.h"

struct firmware;
struct pci_slot;

/* Every command and every reply is at least this long. */
#define FW_HEADER_SIZE 8
#define FW_VECTORS 64
/* Of a user context: it may send Ethernet frames. */
#define UCTX_CAP_RAW_TX 1
/* The low bits of an entry in a umem's list of pages. */
#define UMEM_PAGE_READABLE 1
#define UMEM_PAGE_WRITABLE 2

struct fw_caller {
	owner_t owner; /* of the objects that it creates, and of the lines that explain to it */
	/* It is destroying an object, which neither a failed NIC nor a fault rule prevents. */
	bool cleans_up;
};

/* For a driver in the daemon, which needs no EQs. They are numbered from 1 to `eqs` all the same.
 */
struct fw_listener {
	uint32_t eqs;
	/* It must give the firmware no command. */
	void (*event)(struct fw_listener *listener, const struct eqe *eqe);
};

/* For a guest. Its EQs interrupt through `slot`. NULL if memory has run out. */
struct firmware *fw_new(struct nic *nic, struct pci_slot *slot);
/* Makes it the NIC's front end, which gets the events and the frames that are not RoCE. */
void fw_attach(struct firmware *fw);

/*
 * For processes, whose front end also makes objects by the typed commands. It is running from the
 * start, and gets from that front end the events of the port and of queues that have no cookie.
 */
struct firmware *fw_new_running(struct nic *nic, struct fw_listener *listener);
void fw_take_event(void *firmware, const struct nic_event *event);
/* Gives a user context what that front end has made, and so all that is in it or on it. */
void fw_assign_pd(struct firmware *fw, uint32_t pd, uint16_t uid);
void fw_assign_uar(struct firmware *fw, uint32_t uar, uint16_t uid);

/* Destroys every object, revives a NIC that has failed, and waits for ENABLE_HCA. */
void fw_reset(struct firmware *fw);
/* Its queues and keys are gone by now. It needs no lock. */
void fw_free(struct firmware *fw);

/*
 * `out` holds zeros on entry. A command that fails changes nothing, and leaves a status and a
 * syndrome there. The refusal names both, and is for the caller to show.
 */
int fw_execute(struct firmware *fw, const struct fw_caller *caller, const uint8_t *in,
	       size_t in_size, uint8_t *out, size_t out_size, struct refusal *why);

/* Whether the driver has asked for fw_announce_commands(), and so has stopped polling. */
bool fw_announces_commands(const struct firmware *fw);
/* Raises the event which says that the commands in these slots, one a bit, are complete. */
void fw_announce_commands(struct firmware *fw, uint32_t slots);

/* Where device memory lies in BAR0, after the UARs. */
#define FW_DEVICE_MEMORY_START (32 * MiB)

/* A store of 4 or 8 bytes to a UAR. */
void fw_write_uar(struct firmware *fw, uint32_t uar, uint32_t offset, const void *data,
		  size_t size);
/* The DEVICE_MEMORY_SPACE bytes that a guest maps; NULL until it has allocated some of them. */
uint8_t *fw_device_memory(struct firmware *fw);
