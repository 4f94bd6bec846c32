/*
 * A guest that does anything at all to a ConnectX's PCI function. It starts with a booted card that
 * has a QP, an SRQ and a netdev. The input is a list of steps, each a byte for its kind and then
 * its arguments.
 */
#include <stdlib.h>

#include "hw/faults.h"
#include "tests/hw/mlx5/fw/card.h"
#include "wire/switch/switch.h"

enum step {
	STEP_COMMAND,  /* which, the fourth byte of its object's number, and edits */
	STEP_TEMPLATE, /* which of the driver's own commands, and edits */
	STEP_SLOT,     /* edits of the last command's slot and first mailbox, which is rung again */
	STEP_WRITE,    /* a page, an offset, a size and the bytes */
	STEP_READ,
	STEP_MEMORY, /* which ring or record, and edits */
	STEP_DOORBELL,
	STEP_FRAME,
	STEP_WAIT,
	STEP_UPSET,
	STEPS,
};

struct input {
	const uint8_t *at, *end;
};

struct guest {
	struct card *card;
	struct link *peer;
	struct queue cq, qp, srq;
	struct netdev netdev;
};

static uint8_t take(struct input *input)
{
	return input->at < input->end ? *input->at++ : 0;
}

static uint16_t take16(struct input *input)
{
	uint16_t high = take(input);

	return high << 8 | take(input);
}

/* A count, and that many pairs of an offset and a byte. */
static void edit(struct input *input, uint8_t *bytes, size_t size)
{
	for (int count = take(input) % 32; count; count--) {
		size_t offset = take16(input) % size;

		bytes[offset] = take(input);
	}
}

static void send_command(struct card *card, struct input *input)
{
	edit(input, card->in, card->in_size);
	card->in_size -= (size_t)take(input) * 2 % card->in_size;
	card->out_size -= (size_t)take(input) * 2 % card->out_size;
	card_try(card);
}

static void begin_any(struct card *card, struct input *input)
{
	static const uint16_t opcodes[] = {
#define COMMAND(name, opcode, layout, handler, stage) opcode,
#include "hw/mlx5/fw/commands.def"
#undef COMMAND
	};

	card_begin(card, opcodes[take(input) % ARRAY_SIZE(opcodes)]);
	card->in[11] = take(input);
}

static void begin_template(struct guest *guest, struct input *input)
{
	struct card *card = guest->card;
	uint64_t next_page = card->next_page;

	switch (take(input) % 8) {
	case 0:
		card_begin_eq(card, UINT64_MAX);
		break;
	case 1:
		card_begin_cq(card);
		break;
	case 2:
		card_begin_qp(card, take(input), guest->cq.number);
		break;
	case 3:
		card_begin_rmp(card);
		break;
	case 4:
		IFC_SET(modify_sq_in, card_begin(card, OP_MODIFY_SQ + take(input) % 3), sqn,
			guest->netdev.sq.number);
		break;
	case 5:
		IFC_SET(modify_rq_in, card_begin(card, OP_MODIFY_RQ + take(input) % 3), rqn,
			guest->netdev.rq.number);
		break;
	default: {
		uint16_t opcode = OP_DESTROY_QP + take(input) % 14;

		card_begin_transition(card, opcode, guest->qp.number + take(input) % 4);
	}
	}
	/* They share their pages, so that memory never runs out. */
	card->next_page = next_page;
}

static void access_bar(struct card *card, struct input *input, bool writes)
{
	uint64_t page = take(input) % 8, offset = page * PAGE + take16(input) % PAGE;
	size_t size = 1U << take(input) % 4;
	uint8_t data[8] = { 0 };

	if (writes) {
		for (size_t i = 0; i < size; i++)
			data[i] = take(input);
		card_store(card, offset, data, size);
		return;
	}
	nic_lock(card->host.nic);
	card->function->ops->bar_read(card->function, 0, offset, data, size);
	nic_unlock(card->host.nic);
}

static void edit_memory(struct guest *guest, struct input *input)
{
	const uint64_t places[] = {
		guest->qp.ring,		 guest->qp.ring + PAGE,	  guest->qp.record,
		guest->cq.record,	 guest->srq.ring,	  guest->srq.record,
		guest->netdev.sq.ring,	 guest->netdev.sq.record, guest->netdev.rq.ring,
		guest->netdev.rq.record, guest->netdev.cq.record, guest->card->next_page,
	};

	edit(input, guest->card->memory + places[take(input) % ARRAY_SIZE(places)], 256);
}

static void ring_send_queue(struct guest *guest, struct input *input)
{
	struct card *card = guest->card;
	uint32_t number = take(input) % 2 ? guest->netdev.sq.number : guest->qp.number;
	__be32 doorbell[] = { 0, htobe32(number << 8) };

	card_store(card, (uint64_t)card->uar * PAGE + MLX5_BFREG_OFFSET, doorbell,
		   sizeof(doorbell));
}

static void send_frame(struct guest *guest, struct input *input)
{
	uint8_t frame[ETH_ALEN + UINT8_MAX];
	size_t size = ETH_ALEN + take(input);

	memcpy(frame, link_info(guest->card->host.link)->mac, ETH_ALEN);
	for (size_t i = ETH_ALEN; i < size; i++)
		frame[i] = take(input);
	link_send_frame(guest->peer, frame, size, &(struct send_offloads){ 0 });
	card_wait(guest->card, 0);
}

static void upset(struct card *card, struct input *input)
{
	static const char *const rules[] = { "port=down", "port=up", "fatal=device" };
	uint8_t which = take(input) % (ARRAY_SIZE(rules) + 1);

	if (which == ARRAY_SIZE(rules)) {
		card_reset(card);
		return;
	}
	card_fault(card, rules[which]);
	nic_lock(card->host.nic);
	faults_clear(card->host.nic);
	nic_unlock(card->host.nic);
}

static void take_step(struct guest *guest, struct input *input)
{
	struct card *card = guest->card;
	enum step step = take(input) % STEPS;

	switch (step) {
	case STEP_COMMAND:
		begin_any(card, input);
		send_command(card, input);
		break;
	case STEP_TEMPLATE:
		begin_template(guest, input);
		send_command(card, input);
		break;
	case STEP_SLOT:
		card_lay_out(card);
		edit(input, card->memory + COMMAND_QUEUE, 64);
		edit(input, card->memory + IN_MAILBOXES + 512, 64);
		card_ring(card);
		break;
	case STEP_WRITE:
	case STEP_READ:
		access_bar(card, input, step == STEP_WRITE);
		break;
	case STEP_MEMORY:
		edit_memory(guest, input);
		break;
	case STEP_DOORBELL:
		ring_send_queue(guest, input);
		break;
	case STEP_FRAME:
		send_frame(guest, input);
		break;
	case STEP_WAIT:
		card_wait(card, take(input) * MSEC);
		break;
	default:
		upset(card, input);
	}
}

static void ignore_packets(void *nic, const struct route *route, const struct packet *packets,
			   unsigned int count)
{
}

static void ignore_drop(void *nic, enum link_drop kind, uint32_t qpn, const char *why)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct link_ops peer_ops = { .receive = ignore_packets,
						  .dropped = ignore_drop };
	struct input input = { data, data + size };
	struct link_config peer = { .kind = LINK_GUEST };
	struct guest guest;
	struct refusal why;

	if (switch_open(&(struct vxlan_config){ 0 }, NULL, &peer.ethernet_switch, &why) ||
	    link_open(&peer, &guest.peer, &why))
		abort();
	link_attach(guest.peer, &peer_ops, NULL);
	guest.card = card_new(model_find("connectx5"), peer.ethernet_switch);
	card_boot(guest.card);
	guest.cq = card_create_cq(guest.card);
	guest.qp = card_create_looped_qp(guest.card, guest.cq.number);
	guest.srq = card_begin_rmp(guest.card);
	guest.srq.number = card_do(guest.card);
	guest.netdev = card_create_netdev(guest.card);
	card_post_receive(guest.card, &guest.netdev.rq, card_page(guest.card), PAGE);
	while (input.at < input.end)
		take_step(&guest, &input);
	card_free(guest.card);
	link_close(guest.peer);
	switch_close(peer.ethernet_switch);
	return 0;
}
