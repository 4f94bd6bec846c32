#include "hw/transport/congestion.h"

#include "hw/core/qp.h"
#include "hw/transport/burst.h"

#define CNP_INTERVAL (50 * USEC)
#define CNP_DSCP 48
#define CNP_RESERVED_BYTES 16

#define LINE_RATE (100000 * MBIT)
#define MIN_RATE (10 * MBIT)
/* In each period without a CNP, the rate goes half of the way to the target. */
#define PERIOD (300 * USEC)
/* The target stays for so many periods, rises slowly for as many again, and then fast. */
#define RECOVERY_PERIODS 5
#define ADDITIVE_STEP (5 * MBIT)
#define HYPER_STEP (50 * MBIT)
#define ALPHA_ONE 65536U
/* Alpha moves by this fraction of the way to 1 at each CNP, and to 0 in each period. */
#define ALPHA_DIVISOR 16

void congestion_marked(struct qp *qp, unsigned int count)
{
	struct congestion *c = &qp->congestion;

	qp->nic->counters[COUNTER_np_ecn_marked_roce_packets] += count;
	if (qp->transport->datagram || qp->nic->now < c->next_cnp_at)
		return;
	c->next_cnp_at = qp->nic->now + CNP_INTERVAL;
	c->owes_cnp = true;
	qp_schedule(qp);
}

void congestion_send_cnp(struct qp *qp)
{
	static const uint8_t reserved[CNP_RESERVED_BYTES];
	struct route route = qp->attr.route;
	struct packet *packet = burst_add(qp, OP_ACK, 0);

	qp->congestion.owes_cnp = false;
	packet->opcode = OPCODE_CNP;
	packet->migrated = false;
	packet->payload = reserved;
	packet->length = sizeof(reserved);
	route.traffic_class = CNP_DSCP << ECN_BITS | ECN_CAPABLE;
	nic_count(qp->nic, COUNTER_np_cnp_sent);
	burst_send(qp, &route);
}

static void recover_one_period(struct congestion *c)
{
	c->period_start += PERIOD;
	c->periods++;
	c->alpha -= c->alpha / ALPHA_DIVISOR;
	if (c->periods > RECOVERY_PERIODS)
		c->target += c->periods > 2 * RECOVERY_PERIODS ? HYPER_STEP : ADDITIVE_STEP;
	c->rate = (c->rate + c->target) / 2;
	if (c->rate >= LINE_RATE)
		c->rate = 0;
}

/* The limit ends within some 2,000 periods, however long ago the last look was. */
static void recover(struct congestion *c, uint64_t now)
{
	while (c->rate && now - c->period_start >= PERIOD)
		recover_one_period(c);
}

void congestion_take_cnp(struct qp *qp)
{
	struct congestion *c = &qp->congestion;

	nic_count(qp->nic, COUNTER_rp_cnp_handled);
	recover(c, qp->nic->now);
	if (!c->rate) {
		c->rate = LINE_RATE;
		c->alpha = ALPHA_ONE;
	}
	c->target = c->rate;
	c->rate = MAX(MIN_RATE, c->rate - c->rate * c->alpha / ALPHA_ONE / 2);
	c->alpha += (ALPHA_ONE - c->alpha) / ALPHA_DIVISOR;
	c->periods = 0;
	c->period_start = qp->nic->now;
}

uint32_t congestion_burst_limit(struct qp *qp)
{
	struct congestion *c = &qp->congestion;

	recover(c, qp->nic->now);
	return c->rate ? c->rate * SHAPER_SLICE / (NBBY * SEC) : UINT32_MAX;
}

uint64_t congestion_next_burst(struct qp *qp, uint64_t packets, uint64_t bytes)
{
	struct congestion *c = &qp->congestion;
	uint64_t now = qp->nic->now;
	uint64_t bits = NBBY * (bytes + packets * (BTH_SIZE + ICRC_SIZE + FRAME_OVERHEAD));

	if (!c->rate)
		return 0;
	c->busy_until = MAX(c->busy_until, now - MIN(now, SHAPER_SLICE)) + bits * SEC / c->rate;
	return c->busy_until;
}
