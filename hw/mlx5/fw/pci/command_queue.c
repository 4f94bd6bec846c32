#include "hw/mlx5/fw/pci/command_queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/mlx5/fw/state.h"
#include "util/shortage.h"

#define TRANSPORT_PCI 0x7
#define OWNED_BY_FIRMWARE 1
#define INLINE_SIZE 16
#define MAILBOX_DATA 512
#define MAILBOX_ALIGNMENT 1024
/* This holds the list of a region of 128 GiB in pages of 4 KiB. */
#define MAX_IN_SIZE (256 * MiB)
#define MAX_OUT_SIZE (64 * KiB)
/* The low bits of an entry in a page list are flags. */

/* The first 16 bytes of each message are here, and the rest in a chain of mailboxes. */
struct slot {
	uint8_t transport, reserved1[3];
	__be32 in_size;
	__be64 in_mailbox;
	uint8_t in[INLINE_SIZE], out[INLINE_SIZE];
	__be64 out_mailbox;
	__be32 out_size;
	uint8_t token, signature, reserved62;
	uint8_t status; /* of the delivery, above the owner bit */
};

/* What follows a mailbox's data. */
struct mailbox_trailer {
	uint8_t reserved0[48];
	__be64 next;
	__be32 number;
	uint8_t reserved60, token, signatures[2];
};

_Static_assert(sizeof(struct slot) == 1 << LOG_COMMAND_STRIDE, "slots have no gaps");
_Static_assert(sizeof(struct mailbox_trailer) == 64, "a mailbox has 576 bytes");

/* Why a command never reached the firmware. A refusal here has one of these as its code. */
enum delivery_status {
	DELIVERY_TOKEN = 0x2,
	DELIVERY_BLOCK_NUMBER = 0x3,
	DELIVERY_OUTPUT_POINTER = 0x4,
	DELIVERY_INPUT_POINTER = 0x5,
	DELIVERY_FIRMWARE_ERROR = 0x6,
	DELIVERY_INPUT_LENGTH = 0x7,
	DELIVERY_OUTPUT_LENGTH = 0x8,
	DELIVERY_DESCRIPTOR = 0x10,
};

struct message {
	bool is_input;
	uint64_t mailbox;
	uint8_t *bytes;
	size_t size;
};

static int read_now(struct host *host, uint64_t bus, void *buf, size_t size)
{
	int queued = host->ops->dma_read(host, bus, buf, size);
	int done = host->ops->sync_reads(host);

	return queued ?: done;
}

static int refuse_mailbox(const struct message *message, uint32_t number, uint64_t address,
			  struct refusal *why)
{
	return refuse(why, "mailbox-address",
		      message->is_input ? DELIVERY_INPUT_POINTER : DELIVERY_OUTPUT_POINTER,
		      "its %s mailbox %u is at %#" PRIx64
		      ", which is no memory aligned to %u bytes",
		      message->is_input ? "input" : "output", number, address, MAILBOX_ALIGNMENT);
}

enum transfer {
	CHECK_ONLY,
	FROM_GUEST,
	TO_GUEST,
};

/* Each mailbox carries its own number, so a chain cannot run in a circle. */
static int walk_mailboxes(struct host *host, const struct message *message, uint8_t token,
			  enum transfer transfer, struct refusal *why)
{
	uint64_t address = message->mailbox;
	uint32_t number = 0;

	for (size_t done = INLINE_SIZE; done < message->size; done += MAILBOX_DATA, number++) {
		size_t size = MIN(message->size - done, MAILBOX_DATA);
		struct mailbox_trailer trailer;
		int err = 0;

		if (address % MAILBOX_ALIGNMENT ||
		    read_now(host, address + MAILBOX_DATA, &trailer, sizeof(trailer)))
			return refuse_mailbox(message, number, address, why);
		if (be32toh(trailer.number) != number)
			return refuse(why, "mailbox-number", DELIVERY_BLOCK_NUMBER,
				      "mailbox %u of a chain calls itself %u", number,
				      be32toh(trailer.number));
		if (trailer.token != token)
			return refuse(why, "mailbox-token", DELIVERY_TOKEN,
				      "mailbox %u has the token %#x, and the command %#x", number,
				      trailer.token, token);
		if (transfer == FROM_GUEST)
			err = read_now(host, address, message->bytes + done, size);
		else if (transfer == TO_GUEST)
			err = host->ops->dma_write(host, address, message->bytes + done, size, 0);
		if (err)
			return refuse_mailbox(message, number, address, why);
		address = be64toh(trailer.next);
	}
	return 0;
}

static int check_slot(const struct slot *slot, struct refusal *why)
{
	uint32_t in_size = be32toh(slot->in_size), out_size = be32toh(slot->out_size);

	if (slot->transport != TRANSPORT_PCI)
		return refuse(why, "command-transport", DELIVERY_DESCRIPTOR,
			      "its type is %#x, and must be %#x", slot->transport, TRANSPORT_PCI);
	if (in_size < FW_HEADER_SIZE || in_size > MAX_IN_SIZE)
		return refuse(why, "command-input-length", DELIVERY_INPUT_LENGTH,
			      "its input has %u bytes, and must have %u to %" PRIu64, in_size,
			      FW_HEADER_SIZE, MAX_IN_SIZE);
	if (out_size < FW_HEADER_SIZE || out_size > MAX_OUT_SIZE)
		return refuse(why, "command-output-length", DELIVERY_OUTPUT_LENGTH,
			      "its output has %u bytes, and must have %u to %" PRIu64, out_size,
			      FW_HEADER_SIZE, MAX_OUT_SIZE);
	return 0;
}

static int exchange(struct firmware *fw, struct slot *slot, const struct message *in,
		    const struct message *out, struct refusal *why)
{
	struct host *host = fw->nic->host;
	struct refusal refused;
	int err = walk_mailboxes(host, in, slot->token, FROM_GUEST, why);

	/* A command whose reply has nowhere to go must not run. */
	if (!err)
		err = walk_mailboxes(host, out, slot->token, CHECK_ONLY, why);
	if (err)
		return err;
	memcpy(in->bytes, slot->in, MIN(in->size, INLINE_SIZE));
	if (fw_execute(fw, &(struct fw_caller){ 0 }, in->bytes, in->size, out->bytes, out->size,
		       &refused))
		nic_report(fw->nic, 0, NULL, &refused);
	memcpy(slot->out, out->bytes, MIN(out->size, INLINE_SIZE));
	err = walk_mailboxes(host, out, slot->token, TO_GUEST, why);
	host->ops->sync_writes(host);
	return err;
}

static int deliver(struct firmware *fw, struct slot *slot, struct refusal *why)
{
	struct message in = { true, be64toh(slot->in_mailbox), NULL, be32toh(slot->in_size) };
	struct message out = { false, be64toh(slot->out_mailbox), NULL, be32toh(slot->out_size) };
	int err = check_slot(slot, why);

	if (err)
		return err;
	in.bytes = malloc(in.size);
	out.bytes = calloc(1, out.size);
	if (in.bytes && out.bytes) {
		err = exchange(fw, slot, &in, &out, why);
	} else {
		refuse_memory(why, "a command");
		err = -DELIVERY_FIRMWARE_ERROR;
	}
	free(in.bytes);
	free(out.bytes);
	return err;
}

/* False if the slot holds no command. */
static bool serve_slot(struct firmware *fw, uint64_t queue, unsigned int index)
{
	uint64_t address = queue + index * sizeof(struct slot);
	struct host *host = fw->nic->host;
	struct refusal why;
	struct slot slot;
	int err;

	if (read_now(host, address, &slot, sizeof(slot)) || !(slot.status & OWNED_BY_FIRMWARE)) {
		nic_explain(fw->nic, 0, NOTE_MISTAKE, "command-missing",
			    "the doorbell of command slot %u is ignored: %#" PRIx64
			    " holds no command for the firmware",
			    index, address);
		return false;
	}
	err = deliver(fw, &slot, &why);
	if (err) {
		refusal_prefix(&why,
			       "the command in slot %u is not delivered (status %#x): ", index,
			       -err);
		nic_report(fw->nic, 0, NULL, &why);
	}
	slot.status = -err << 1;
	/* The owner bit is in the last byte, which a polling driver reads before its barrier. */
	host->ops->dma_write(host, address, &slot, sizeof(slot), DMA_COMPLETION | DMA_RELEASE);
	return true;
}

void command_queue_ring(struct firmware *fw, uint64_t queue, uint32_t slots)
{
	for (; slots; slots &= slots - 1) {
		unsigned int index = __builtin_ctz(slots);
		/* The driver polls for the command that creates the EQ for these events. */
		bool awaits_event = fw_announces_commands(fw);

		if (serve_slot(fw, queue, index) && awaits_event)
			fw_announce_commands(fw, 1U << index);
	}
}
