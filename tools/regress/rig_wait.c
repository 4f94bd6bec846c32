/* The rig's waits. They sleep rather than spin, as the NIC may need the same processor. */
#include "tools/regress/rig.h"

#include <inttypes.h>
#include <poll.h>
#include <time.h>

#define SPIN_TIME (20 * USEC)
#define LONGEST_PAUSE (5 * MSEC)

uint64_t rig_patience = 20 * SEC;
const char *_Atomic rig_futile;

struct rig_timer rig_timer(uint64_t limit)
{
	return (struct rig_timer){ monotonic_now(), limit };
}

bool rig_tick(struct rig_timer *timer)
{
	uint64_t waited = monotonic_now() - timer->start;

	if (waited >= timer->limit)
		return false;
	if (rig_futile)
		rig_fail("%s", rig_futile);
	if (waited > SPIN_TIME)
		nanosleep(&(struct timespec){ .tv_nsec = MIN(waited / 4, LONGEST_PAUSE) }, NULL);
	return true;
}

bool rig_poll(struct ibv_cq *cq, struct ibv_wc *wc, uint64_t limit)
{
	struct rig_timer timer = rig_timer(limit);
	int count;

	do {
		count = ibv_poll_cq(cq, 1, wc);
	} while (!count && rig_tick(&timer));
	if (count < 0)
		rig_fail("ibv_poll_cq returned %d", count);
	return count;
}

struct ibv_wc rig_wait(struct ibv_cq *cq)
{
	struct ibv_wc wc = {};

	if (!rig_poll(cq, &wc, rig_patience))
		rig_fail("no completion within %" PRIu64 " s", rig_patience / SEC);
	return wc;
}

struct ibv_wc rig_expect(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc = rig_wait(cq);

	if (wc.status != status)
		rig_fail("WR %" PRIu64 " ended with '%s' (vendor error 0x%x), expected '%s'",
			 wc.wr_id, ibv_wc_status_str(wc.status), wc.vendor_err,
			 ibv_wc_status_str(status));
	return wc;
}

void rig_expect_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (rig_poll(cq, &wc, 0))
		rig_fail("unexpected completion of WR %" PRIu64 " with '%s'", wc.wr_id,
			 ibv_wc_status_str(wc.status));
}

bool rig_readable(int fd, uint64_t limit)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, limit / MSEC) > 0;
}

struct ibv_cq *rig_wait_cq_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	if (!rig_readable(channel->fd, rig_patience))
		rig_fail("no completion event within %" PRIu64 " s", rig_patience / SEC);
	RIG_OK(ibv_get_cq_event(channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	return cq;
}

struct ibv_async_event rig_expect_event(struct rig_dev *dev, enum ibv_event_type type)
{
	struct ibv_async_event event;

	if (!rig_readable(dev->context->async_fd, rig_patience))
		rig_fail("no '%s' event within %" PRIu64 " s", ibv_event_type_str(type),
			 rig_patience / SEC);
	RIG_OK(ibv_get_async_event(dev->context, &event));
	ibv_ack_async_event(&event);
	if (event.event_type != type)
		rig_fail("got the event '%s', expected '%s'", ibv_event_type_str(event.event_type),
			 ibv_event_type_str(type));
	return event;
}
