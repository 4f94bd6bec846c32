#include "emu/busy_poll.h"

#include <poll.h>

#include "emu/machine.h"

/* A round trip to a peer that is not polling yet. */
#define POLL_TIME (80 * USEC)
#define SKIPS_MAX 1024U

/*
 * A program that has answered this many messages in a row, each within this time, is likely to
 * answer the next. By then the ACKs that left with its answers will have saved about as much time
 * as one ACK loses by waiting in vain.
 */
#define ANSWERS_TO_DELAY_ACKS 64U
#define ANSWER_TIME (100 * USEC)

/* True if a packet with a payload came, rather than only acknowledgements. */
static bool receive(struct machine *machine)
{
	struct nic *nic = machine->nic;
	uint64_t before;
	bool has_message;

	nic_lock(nic);
	before = nic_counter(nic, COUNTER_port_rcv_data);
	link_delay_acks(machine->link, machine->busy_poll.answers == ANSWERS_TO_DELAY_ACKS);
	nic_poll(nic);
	link_delay_acks(machine->link, false);
	nic_run(nic);
	has_message = nic_counter(nic, COUNTER_port_rcv_data) != before;
	nic_unlock(nic);
	return has_message;
}

/* False if the time ran out. */
static bool await_message(struct machine *machine, const _Atomic unsigned int *state)
{
	struct pollfd link = { .fd = link_info(machine->link)->fd, .events = POLLIN };
	uint64_t now = monotonic_now(), deadline = now + POLL_TIME;
	struct busy_poll *self = &machine->busy_poll;
	bool is_answer = now - self->received_at < ANSWER_TIME;
	unsigned int idle = *state;

	self->answers = is_answer ? MIN(self->answers + 1, ANSWERS_TO_DELAY_ACKS) : 0;
	/* To move the timer costs nothing while we wait, and to let it fire delays a message. */
	if (self->answers == ANSWERS_TO_DELAY_ACKS)
		machine_postpone_timer(machine, now + LINK_ACK_DELAY / 2, now + LINK_ACK_DELAY);
	for (; now < deadline && *state == idle; now = monotonic_now()) {
		if (poll(&link, 1, 0) > 0 && receive(machine)) {
			self->received_at = now;
			return true;
		}
	}
	return now < deadline;
}

void busy_poll(struct machine *machine, const _Atomic unsigned int *state)
{
	struct busy_poll *self = &machine->busy_poll;

	if (atomic_exchange(&self->is_taken, true))
		return;
	if (self->skips_left) {
		self->skips_left--;
	} else {
		machine_watch_link(machine, false);
		if (await_message(machine, state))
			self->skips_after_miss /= 2;
		else
			self->skips_left = self->skips_after_miss =
				MIN(2 * self->skips_after_miss + 1, SKIPS_MAX);
		machine_watch_link(machine, true);
	}
	self->is_taken = false;
}
