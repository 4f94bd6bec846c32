#include "verbs/cm/early.h"

#include <event2/event.h>
#include <stdlib.h>

#define EARLY_LIMIT 1024
/* perftest's server is late by milliseconds; the rest allows for a period of a CPU quota. */
#define EARLY_WAIT_USEC 100000

struct early_request {
	TAILQ_ENTRY(early_request) link;
	struct received in;
	struct event *timer;
};

static void forget(struct early_request *early)
{
	TAILQ_REMOVE(&early->in.cm->early, early, link);
	early->in.cm->early_count--;
	event_free(early->timer);
	free(early);
}

static void release(struct early_request *early)
{
	connection_receive(&early->in);
	forget(early);
}

static void waited_enough(evutil_socket_t fd, short what, void *early)
{
	release(early);
}

bool early_hold(const struct received *request)
{
	static const struct timeval patience = { .tv_usec = EARLY_WAIT_USEC };
	struct cm *cm = request->cm;
	struct early_request *early;

	if (request->held_since || cm->early_count == EARLY_LIMIT)
		return false;
	early = malloc(sizeof(*early));
	if (!early)
		return false;
	early->in = *request;
	early->in.held_since = monotonic_now();
	early->timer = evtimer_new(cm->kernel->base, waited_enough, early);
	if (!early->timer || evtimer_add(early->timer, &patience)) {
		if (early->timer)
			event_free(early->timer);
		free(early);
		return false;
	}
	TAILQ_INSERT_TAIL(&cm->early, early, link);
	cm->early_count++;
	return true;
}

void early_release(struct cm *cm, uint16_t port_space, uint16_t port)
{
	for (struct early_request *next, *early = TAILQ_FIRST(&cm->early); early; early = next) {
		next = TAILQ_NEXT(early, link);
		if (early->in.mad.service_id == service_id(port_space, port))
			release(early);
	}
}

void early_explain(const struct received *request, const struct cm_id *listener)
{
	if (!request->held_since)
		return;
	id_note(listener, NOTE_MISTAKE, "cm-late-listener",
		"a request from %s came %.1f ms before rdma_listen on port %u, and Linux would have rejected it; listen before telling the peer to connect",
		gid_format(&request->route.src).text,
		(double)(monotonic_now() - request->held_since) / MSEC, listener->src.port);
}

void early_withdraw(const struct received *rej)
{
	for (struct early_request *next, *early = TAILQ_FIRST(&rej->cm->early); early;
	     early = next) {
		next = TAILQ_NEXT(early, link);
		if (early->in.mad.local_id == rej->mad.local_id &&
		    gid_equal(&early->in.route.src, &rej->route.src))
			forget(early);
	}
}

void early_forget_all(struct cm *cm)
{
	for (struct early_request *next, *early = TAILQ_FIRST(&cm->early); early; early = next) {
		next = TAILQ_NEXT(early, link);
		forget(early);
	}
}
