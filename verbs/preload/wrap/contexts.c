/* Opening and closing a context, whose entries are wrapped in between. */
#include "verbs/preload/wrap/wrap.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

struct wrapped *_Atomic wrapped_contexts;

static bool daemon_has_hung_up(const struct wrapped *w)
{
	struct pollfd pipe = { .fd = w->fd };
	uint64_t inode;

	/* The program may have closed the descriptor, and have another pipe under its number. */
	return syscall(SYS_ppoll, &pipe, 1, &(struct timespec){ 0 }, NULL, 0) == 1 &&
	       pipe.revents & POLLHUP && fd_kind(w->fd, &inode) == FILE_UVERBS && inode == w->inode;
}

void contexts_check_daemon(void)
{
	int saved_errno = errno;

	for (struct wrapped *w = wrapped_contexts; w; w = w->next)
		if (w->context && daemon_has_hung_up(w))
			w->dead = true;
	errno = saved_errno;
}

/* A provider reads the device clock from a register, and no page of memory can be one. */
static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	struct attempt attempt =
		attempt_on(context, (struct failed_verb){ .verb = VERB_RT_VALUES });
	const struct wrapped *w = attempt.w;
	uint32_t asked = values->comp_mask;
	int err = w->ex.query_rt_values(context, values);
	struct timespec now;

	if (err != EOPNOTSUPP || asked != IBV_VALUES_MASK_RAW_CLOCK || !w->doorbell_page->clock_khz)
		return conclude_error(&attempt, err);
	clock_gettime(CLOCK_MONOTONIC, &now);
	values->raw_clock.tv_sec = 0;
	values->raw_clock.tv_nsec = now.tv_sec * 1000 * w->doorbell_page->clock_khz +
				    now.tv_nsec * w->doorbell_page->clock_khz / 1000000;
	values->comp_mask = asked;
	return 0;
}

static struct wrapped *take_slot(void)
{
	struct wrapped *w;

	for (w = wrapped_contexts; w; w = w->next)
		if (!atomic_exchange(&w->taken, true))
			return w;
	w = calloc(1, sizeof(*w));
	if (!w)
		return NULL;
	w->taken = true;
	w->next = wrapped_contexts;
	while (!atomic_compare_exchange_weak(&wrapped_contexts, &w->next, w))
		;
	return w;
}

static void release_slot(struct wrapped *w)
{
	if (w->doorbell_page)
		syscall(SYS_munmap, w->doorbell_page, w->doorbell_page_size);
	if (w->objects != MAP_FAILED)
		syscall(SYS_munmap, w->objects, sizeof(*w->objects));
	w->taken = false;
}

/* If this fails the context still works, through the daemon's sweep. */
static struct ibv_context *wrap_context(struct ibv_context *context)
{
	struct verbs_context *extended = context ? verbs_get_ctx(context) : NULL;
	struct request request = { .op = REQUEST_DOORBELL_PAGE };
	struct wrapped *w;
	int64_t size;
	int fd;

	if (!extended || fd_kind(context->cmd_fd, &request.inode) != FILE_UVERBS ||
	    !(w = take_slot()))
		return context;
	size = daemon_call(request, NULL, &fd);
	w->doorbell_page = size < 0 ? NULL : map_shared(fd, size);
	w->doorbell_page_size = size;
	w->objects = (void *)syscall(SYS_mmap, NULL, sizeof(*w->objects), PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (!w->doorbell_page || w->objects == MAP_FAILED) {
		release_slot(w);
		return context;
	}
	w->inode = request.inode;
	w->fd = context->cmd_fd;
	w->wake = wake_page;
	w->dead = false;
	w->ops = context->ops;
	w->context = context;
	wrap_data_path(context);
	wrap_refusals(w, extended);
	wrap_objects(w, extended);
	WRAP_EX(query_rt_values)
	w->doorbell_page->wrapped = true;
	return context;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return wrap_context(REAL(ibv_open_device)(device));
}

EXPORT struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
					      struct mlx5dv_context_attr *attr)
{
	return wrap_context(REAL(mlx5dv_open_device)(device, attr));
}

EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
	return wrap_context(REAL(ibv_import_device)(cmd_fd));
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	struct wrapped *w = wrapped_of(context);

	if (w) {
		w->context = NULL;
		release_slot(w);
	}
	return REAL(ibv_close_device)(context);
}
