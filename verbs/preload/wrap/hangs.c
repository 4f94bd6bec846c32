/*
 * The blocked call stays as it is, so signals and cancellation work as always. A thread watches it,
 * and only where the preload's own counts say that it may never return.
 */
#include "verbs/preload/wrap/hangs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>

#include "util/refusal.h"

struct watchdog {
	const struct wrapped *w;
	struct failed_verb call;
	sem_t returned;
	pthread_t thread;
	bool running;
};

static void *watch(void *arg)
{
	struct watchdog *dog = arg;
	struct request request = { .op = REQUEST_FAILED,
				   .inode = dog->w->inode,
				   .address = (uintptr_t)&dog->call };
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	do
		deadline.tv_sec += HANG_SECONDS;
	while (sem_clockwait(&dog->returned, CLOCK_MONOTONIC, &deadline) &&
	       !daemon_call(request, NULL, NULL));
	return NULL;
}

static void watchdog_start(struct watchdog *dog)
{
	pthread_attr_t attr;
	sigset_t all;

	sigfillset(&all);
	sem_init(&dog->returned, 0, 0);
	pthread_attr_init(&attr);
	pthread_attr_setsigmask_np(&attr, &all);
	dog->running = !pthread_create(&dog->thread, &attr, watch, dog);
	pthread_attr_destroy(&attr);
}

static void watchdog_stop(void *arg)
{
	struct watchdog *dog = arg;
	int saved_errno = errno, cancel_state;

	if (!dog->running)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	sem_post(&dog->returned);
	pthread_join(dog->thread, NULL);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

/* Runs `call` on `arg`, with the watchdog running meanwhile. */
static int watched(struct watchdog *dog, int (*call)(void *arg), void *arg)
{
	int result;

	watchdog_start(dog);
	pthread_cleanup_push(watchdog_stop, dog);
	result = call(arg);
	pthread_cleanup_pop(true);
	return result;
}

static bool would_block(int fd)
{
	struct pollfd channel = { .fd = fd, .events = POLLIN };

	return !(fcntl(fd, F_GETFL) & O_NONBLOCK) && !poll(&channel, 1, 0);
}

static _Atomic bool *rearmed(const struct wrapped *w, const struct ibv_comp_channel *channel)
{
	return &w->objects->rearmed[(unsigned int)channel->fd % WATCHED_CHANNELS];
}

void note_arming(const struct wrapped *w, const struct ibv_cq *cq)
{
	if (cq->channel)
		*rearmed(w, cq->channel) = true;
}

struct cq_wait {
	struct ibv_comp_channel *channel;
	struct ibv_cq **cq;
	void **cq_context;
};

static int get_cq_event(void *arg)
{
	const struct cq_wait *wait = arg;

	return REAL(ibv_get_cq_event)(wait->channel, wait->cq, wait->cq_context);
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	const struct wrapped *w = wrapped_of(channel->context);
	struct watchdog dog = {
		.w = w, .call = { .verb = VERB_GET_CQ_EVENT, .hung.channel_fd = channel->fd }
	};
	struct cq_wait wait = { channel, cq, cq_context };
	bool may_hang = w && !*rearmed(w, channel) && would_block(channel->fd);
	int err = may_hang ? watched(&dog, get_cq_event, &wait) : get_cq_event(&wait);

	if (!err && w) {
		*rearmed(w, channel) = false;
		w->objects->events[cq_handle(w, *cq)].cq_completion++;
	}
	return err;
}

static void count_async_event(const struct wrapped *w, const struct ibv_async_event *event)
{
	struct taken_events *events = w->objects->events;
	const struct ibv_srq *srq = event->element.srq;

	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		events[cq_handle(w, event->element.cq)].cq_async++;
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		events[qp_handle(w, event->element.qp)].qp++;
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		events[handle_of(&w->objects->srqs, srq, srq->handle)].srq++;
		break;
	default:
		break;
	}
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	const struct wrapped *w = wrapped_of(context);
	int err = REAL(ibv_get_async_event)(context, event);

	if (!err && w)
		count_async_event(w, event);
	return err;
}

/* Starts the count again, for the next queue of that handle. */
static uint32_t take_unacknowledged(_Atomic uint32_t *taken, pthread_mutex_t *mutex,
				    const uint32_t *acknowledged)
{
	uint32_t count = *taken ? atomic_exchange(taken, 0) : 0;

	if (count) {
		pthread_mutex_lock(mutex);
		count -= *acknowledged < count ? *acknowledged : count;
		pthread_mutex_unlock(mutex);
	}
	return count;
}

static struct taken_events *events_of(const struct wrapped *w, uint32_t handle)
{
	return &w->objects->events[handle % HANDLE_LIMIT];
}

static int destroy(struct watchdog *dog, int (*call)(void *queue), void *queue)
{
	const struct hung_call *hung = &dog->call.hung;

	return hung->unacked_async_events || hung->unacked_completion_events ?
		       watched(dog, call, queue) :
		       call(queue);
}

static int destroy_qp(void *qp)
{
	return REAL(ibv_destroy_qp)(qp);
}

static int destroy_cq(void *cq)
{
	return REAL(ibv_destroy_cq)(cq);
}

static int destroy_srq(void *srq)
{
	return REAL(ibv_destroy_srq)(srq);
}

int watched_destroy_qp(const struct wrapped *w, struct ibv_qp *qp, uint32_t handle)
{
	struct watchdog dog = { .w = w, .call = { .verb = VERB_DESTROY_QP } };

	dog.call.hung.unacked_async_events =
		take_unacknowledged(&events_of(w, handle)->qp, &qp->mutex, &qp->events_completed);
	return destroy(&dog, destroy_qp, qp);
}

int watched_destroy_cq(const struct wrapped *w, struct ibv_cq *cq, uint32_t handle)
{
	struct watchdog dog = { .w = w, .call = { .verb = VERB_DESTROY_CQ } };
	struct taken_events *events = events_of(w, handle);

	dog.call.hung.unacked_async_events =
		take_unacknowledged(&events->cq_async, &cq->mutex, &cq->async_events_completed);
	dog.call.hung.unacked_completion_events =
		take_unacknowledged(&events->cq_completion, &cq->mutex, &cq->comp_events_completed);
	return destroy(&dog, destroy_cq, cq);
}

int watched_destroy_srq(const struct wrapped *w, struct ibv_srq *srq, uint32_t handle)
{
	struct watchdog dog = { .w = w, .call = { .verb = VERB_DESTROY_SRQ } };

	dog.call.hung.unacked_async_events = take_unacknowledged(
		&events_of(w, handle)->srq, &srq->mutex, &srq->events_completed);
	return destroy(&dog, destroy_srq, srq);
}
