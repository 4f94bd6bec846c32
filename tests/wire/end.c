#include "tests/wire/end.h"

#include <poll.h>
#include <stdio.h>

#include "tests/support/test.h"

#define PATIENCE_MS 20000

static uint8_t pattern[2 * MAX_PAYLOAD];

static const uint8_t *payload_of(uint32_t psn)
{
	return pattern + psn % MAX_PAYLOAD;
}

static void receive(void *nic, const struct route *route, const struct packet *packets,
		    unsigned int count)
{
	struct end *end = nic;
	bool intact = true;

	end->route = *route;
	end->calls++;
	for (const struct packet *packet = packets; packet < packets + count; packet++) {
		intact &= packet->psn == end->packets++;
		intact &= !memcmp(packet->payload, payload_of(packet->psn), packet->length);
	}
	ck_assert_msg(intact, "wrong PSN or payload before packet %u", end->packets);
}

static void dropped(void *nic, enum link_drop kind, uint32_t qpn, const char *why)
{
	struct end *end = nic;

	end->drops[kind]++;
	snprintf(end->last_drop, sizeof(end->last_drop), "%s", why);
}

static void take_frame(void *nic, const uint8_t *frame, size_t size,
		       const struct frame_checks *checks)
{
	struct end *end = nic;

	end->frames++;
	end->frame_size = size;
	memcpy(end->frame, frame, size);
}

void open_end(struct end *end, struct link_config config)
{
	static const struct link_ops ops = { receive, dropped, take_frame };
	struct refusal why = { .text = "" };
	uint64_t seed = 1;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = random_next(&seed);
	*end = (struct end){ 0 };
	link_open(&config, &end->link, &why);
	ck_assert_str_eq(why.text, "");
	link_attach(end->link, &ops, end);
	end->info = link_info(end->link);
}

void send_on_route(struct end *from, const struct route *route, uint32_t psn, unsigned int count,
		   uint32_t length, uint32_t last_length)
{
	struct packet packets[LINK_BURST_PACKETS];

	for (unsigned int i = 0; i < count; i++)
		packets[i] = (struct packet){
			.opcode = i ? OP_WRITE_MIDDLE : OP_WRITE_FIRST,
			.psn = psn + i,
			.payload = payload_of(psn + i),
			.length = i == count - 1 ? last_length : length,
		};
	link_send(from->link, route, 0x11a, packets, count, monotonic_now());
}

void send_burst(struct end *from, const struct gid *to, uint32_t psn, unsigned int count,
		uint32_t length, uint32_t last_length)
{
	struct route route = {
		.src = from->info->addr, .dst = *to, .traffic_class = 0x68, .hop_limit = 9
	};

	send_on_route(from, &route, psn, count, length, last_length);
}

void poll_until(struct end *end, const unsigned int *counter, unsigned int count)
{
	struct pollfd fds[] = { { end->info->fd, POLLIN, 0 }, { end->info->group_fd, POLLIN, 0 } };

	while (*counter < count) {
		ck_assert_int_gt(poll(fds, ARRAY_SIZE(fds), PATIENCE_MS), 0);
		link_poll(end->link);
	}
	ck_assert_uint_eq(*counter, count);
}
