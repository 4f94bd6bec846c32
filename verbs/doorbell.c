#include "verbs/doorbell.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/driver.h"

static struct uqp *qp_by_handle(const struct ucontext *uctx, uint32_t handle)
{
	return uqp_of_object(uobject_get(uctx, OBJECT_QP, handle));
}

/* NULL unless the object is a QP that this context can ring. */
static struct uqp *ringable_qp(struct uobject *object)
{
	struct uqp *qp = object && !object->opened ? uqp_of_object(object) : NULL;

	return qp && qp->doorbell.offset != NO_REGISTER ? qp : NULL;
}

/* A register is 0 until its first use, and no send doorbell is. */
static void prepare_register(struct ucontext *uctx, enum doorbell_kind kind, uint32_t offset)
{
	const struct doorbell_register *format = &uctx->doorbells.registers[kind];
	struct doorbell_page *page = uctx->doorbell_page;

	for (uint32_t slot = 0; slot <= format->more_slots; slot++, offset += format->stride) {
		if (!atomic_compare_exchange_strong(doorbell_word(page, offset), &(uint64_t){ 0 },
						    NO_DOORBELL))
			continue;
		for (uint32_t i = 0; i < format->lines; i++)
			*line_end(page, offset, i) = UNWRITTEN_LINE;
	}
}

int doorbells_init(struct ucontext *uctx, struct refusal *why)
{
	const struct doorbell_register *registers = uctx->doorbells.registers;
	struct doorbell_page *page = uctx->doorbell_page;
	size_t pages = uctx->dev->driver->uar_pages;
	pthread_mutexattr_t shared;

	uctx->doorbells.page_uars = calloc(pages, sizeof(uint32_t));
	if (!uctx->doorbells.page_uars)
		return refuse_memory(why, "a context");
	for (size_t i = 0; i < pages; i++)
		uctx->doorbells.page_uars[i] = uctx->uar_number;
	memcpy(page->registers, registers, sizeof(page->registers));
	prepare_register(uctx, DOORBELL_ARM, registers[DOORBELL_ARM].offset);
	if (registers[DOORBELL_SRQ].exists)
		prepare_register(uctx, DOORBELL_SRQ, registers[DOORBELL_SRQ].offset);
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&page->queueing, &shared);
	pthread_mutex_init(&page->arming, &shared);
	pthread_mutexattr_destroy(&shared);
	return 0;
}

void doorbells_fini(struct ucontext *uctx)
{
	free(uctx->doorbells.swept);
	free(uctx->doorbells.page_uars);
}

int doorbells_alloc_page(struct ucontext *uctx, owner_t owner, uint32_t page, uint32_t *number,
			 struct refusal *why)
{
	int err = nic_alloc_uar(uctx->dev->nic, owner, number, why);

	if (err)
		return err;
	nic_set_uar_stock(uctx->dev->nic, *number, uctx->doorbells.is_stock);
	uctx->doorbells.page_uars[page] = *number;
	return 0;
}

void doorbells_free_page(struct ucontext *uctx, uint32_t page)
{
	nic_retire_uar(uctx->dev->nic, uctx->doorbells.page_uars[page], NULL);
	uctx->doorbells.page_uars[page] = uctx->uar_number;
}

void doorbells_set_stock(struct ucontext *uctx, bool is_stock)
{
	uctx->doorbells.is_stock = is_stock;
	for (size_t i = 0; i < uctx->dev->driver->uar_pages; i++)
		nic_set_uar_stock(uctx->dev->nic, uctx->doorbells.page_uars[i], is_stock);
}

static struct swept_register *find_swept(const struct context_doorbells *doorbells, uint32_t offset)
{
	for (size_t i = 0; i < doorbells->swept_count; i++)
		if (doorbells->swept[i].offset == offset)
			return &doorbells->swept[i];
	return NULL;
}

int doorbells_sweep(struct ucontext *uctx, enum doorbell_kind kind, uint32_t offset,
		    struct refusal *why)
{
	struct context_doorbells *doorbells = &uctx->doorbells;
	struct swept_register *swept;

	if (find_swept(doorbells, offset))
		return 0;
	swept = reallocarray(doorbells->swept, doorbells->swept_count + 1, sizeof(*swept));
	if (!swept)
		return refuse_memory(why, "a doorbell register");
	prepare_register(uctx, kind, offset);
	swept[doorbells->swept_count++] = (struct swept_register){ .kind = kind, .offset = offset };
	doorbells->swept = swept;
	doorbells_set_stock(uctx, false);
	return 0;
}

static int add_queue(const struct uobject *queue, enum doorbell_kind kind, uint32_t offset,
		     struct refusal *why)
{
	struct ucontext *uctx = queue->uctx;

	prepare_register(uctx, kind, offset);
	uctx->doorbell_page->offsets[queue->handle] = offset;
	return uctx->doorbell_page->wrapped ? 0 : doorbells_sweep(uctx, kind, offset, why);
}

int doorbells_add_qp(struct uqp *qp, struct refusal *why)
{
	if (!ringable_qp(&qp->base)) {
		qp->base.uctx->doorbell_page->offsets[qp->base.handle] = 0;
		return 0;
	}
	qp->doorbell.is_raw = !qp->base.uctx->doorbell_page->wrapped;
	return add_queue(&qp->base, DOORBELL_SEND, qp->doorbell.offset, why);
}

int doorbells_add_cq(struct ucq *cq, struct refusal *why)
{
	return add_queue(&cq->base, DOORBELL_ARM, cq->arm_offset, why);
}

int doorbells_take_over(struct ucontext *uctx, enum doorbell_kind kind, uint32_t handle,
			struct refusal *why)
{
	struct uqp *qp = ringable_qp(uobject_get(uctx, OBJECT_QP, handle));
	const struct ucq *cq = uobject_get(uctx, OBJECT_CQ, handle);

	if (kind == DOORBELL_ARM && cq)
		return doorbells_sweep(uctx, kind, cq->arm_offset, why);
	if (kind != DOORBELL_SEND || !qp)
		return 0;
	qp->doorbell.is_raw = true;
	return doorbells_sweep(uctx, kind, qp->doorbell.offset, why);
}

static void write_page(const struct ucontext *uctx, uint32_t offset, const void *data, size_t size)
{
	uint32_t page_size = getpagesize(), page = offset / page_size;

	if (page < uctx->dev->driver->uar_pages)
		nic_write_uar(uctx->dev->nic, uctx->doorbells.page_uars[page], offset % page_size,
			      data, size);
}

/* True if there was a doorbell. */
static bool write_register(const struct ucontext *uctx, uint32_t offset, uint64_t value)
{
	if (value == NO_DOORBELL)
		return false;
	write_page(uctx, offset, &value, sizeof(value));
	return true;
}

static void assume_rung(const struct ucontext *uctx, const struct swept_register *swept)
{
	uint32_t uar = uctx->doorbells.page_uars[swept->offset / getpagesize()];

	if (swept->kind == DOORBELL_SEND)
		nic_assume_sends_rung(uctx->dev->nic, uar);
	else
		nic_assume_cqs_rung(uctx->dev->nic, uar);
}

/* A doorbell that the program writes by itself may lie under any that is found in its register. */
static void mark_written(struct context_doorbells *doorbells, uint32_t offset)
{
	struct swept_register *swept = find_swept(doorbells, offset);

	if (swept)
		swept->was_written = true;
}

static bool write_values(const struct ucontext *uctx, const struct doorbell_report *report)
{
	uint32_t stride = uctx->doorbells.registers[DOORBELL_SEND].stride;
	bool any = false;

	for (uint32_t slot = 0; slot < DOORBELL_SLOTS; slot++)
		any |= write_register(uctx, report->offset + slot * stride, report->values[slot]);
	return any;
}

static bool has_values(const struct doorbell_report *report)
{
	for (uint32_t slot = 0; slot < DOORBELL_SLOTS; slot++)
		if (report->values[slot] != NO_DOORBELL)
			return true;
	return false;
}

/* The preload had taken the first word, which is the doorbell, before it took the lines. */
static void write_copy(const struct ucontext *uctx, const struct doorbell_report *report,
		       const union report_slot *lines)
{
	uint32_t slot = only_slot(report), stride = uctx->doorbells.registers[DOORBELL_SEND].stride;
	union report_slot copy[MAX_DOORBELL_LINES];

	if (slot == DOORBELL_SLOTS)
		return;
	for (uint32_t i = 0; i < report->lines; i++)
		copy[i] = lines[i];
	memcpy(copy, &report->values[slot], sizeof(*report->values));
	write_page(uctx, report->offset + slot * stride, copy, report->lines * sizeof(*copy));
}

static void answer_send(const struct ucontext *uctx, const struct doorbell_report *report,
			const union report_slot *lines)
{
	struct uqp *qp = qp_by_handle(uctx, report->handle);

	if (!qp)
		return;
	/* A program that writes to the register by itself may have left some of the lines. */
	if (report->overwritten)
		nic_assume_qp_rung(uctx->dev->nic, qp->qpn);
	else if (report->lines && !find_swept(&uctx->doorbells, report->offset))
		write_copy(uctx, report, lines);
	else
		write_values(uctx, report);
	qp->doorbell.has_posted = true;
}

static void answer_srq(const struct ucontext *uctx, const struct doorbell_report *report)
{
	struct usrq *srq = uobject_get(uctx, OBJECT_SRQ, report->handle);

	if (!srq || !uctx->doorbells.registers[DOORBELL_SRQ].exists)
		return;
	srq->posted += report->receives;
	if (report->overwritten)
		write_register(uctx, report->offset, uctx->dev->driver->srq_doorbell(srq));
	else
		write_values(uctx, report);
}

static void answer(struct ucontext *uctx, const struct doorbell_report *report,
		   const union report_slot *lines)
{
	const struct uqp *qp;

	switch (report->kind) {
	case REPORT_SEND:
		answer_send(uctx, report, lines);
		break;
	case REPORT_SRQ:
		answer_srq(uctx, report);
		break;
	case REPORT_OTHER:
		if (!report->overwritten)
			write_values(uctx, report);
		break;
	default:
		qp = qp_by_handle(uctx, report->handle);
		if (qp)
			nic_poll_qp(uctx->dev->nic, qp->qpn);
		return;
	}
	if (report->overwritten || has_values(report))
		mark_written(&uctx->doorbells, report->offset);
}

static bool drain_queue(struct ucontext *uctx)
{
	struct doorbell_page *page = uctx->doorbell_page;
	uint32_t *consumed = &uctx->doorbells.consumed;
	/* Pairs with the preload's store in push_and_unlock(). */
	uint32_t produced = atomic_load_explicit(&page->produced, memory_order_acquire);

	if (produced == *consumed)
		return false;
	if (produced - *consumed > REPORT_QUEUE_SIZE)
		*consumed = produced - REPORT_QUEUE_SIZE;
	while (*consumed != produced) {
		const union report_slot *slot = &page->queue[(*consumed)++ % REPORT_QUEUE_SIZE];
		struct doorbell_report report = slot->report;

		if (report.lines > MIN(MAX_DOORBELL_LINES, produced - *consumed))
			report.lines = 0;
		*consumed += report.lines;
		answer(uctx, &report, slot + 1);
	}
	atomic_store_explicit(&page->consumed, produced, memory_order_release);
	return true;
}

static void read_register(struct ucontext *uctx, uint32_t offset, enum doorbell_kind kind)
{
	struct doorbell_report report = { 0 };

	take_register(uctx->doorbell_page, offset, &uctx->doorbells.registers[kind], &report);
	if (write_values(uctx, &report))
		mark_written(&uctx->doorbells, offset);
}

static void note_unwrapped(struct ucontext *uctx)
{
	if (!uctx->doorbells.unwrapped_is_reported)
		nic_explain(
			uctx->dev->nic, uctx->doorbells.opener, NOTE_EMULATOR, "context-unwrapped",
			"a context was opened past the preload's hooks, so its doorbells are polled: it is slow, it may lose events, and no rule fails its posts");
	uctx->doorbells.unwrapped_is_reported = true;
	uctx->doorbells.rang_unwrapped = true;
}

static bool sweep(struct ucontext *uctx)
{
	struct context_doorbells *doorbells = &uctx->doorbells;
	bool any = false;

	for (size_t i = 0; i < doorbells->swept_count; i++) {
		struct swept_register *swept = &doorbells->swept[i];

		read_register(uctx, swept->offset, swept->kind);
		if (swept->was_written)
			assume_rung(uctx, swept);
		any |= swept->was_written;
		swept->was_written = false;
	}
	if (any && !uctx->doorbell_page->wrapped)
		note_unwrapped(uctx);
	return any;
}

bool context_answer_doorbells(struct ucontext *uctx)
{
	bool queued = drain_queue(uctx), swept = sweep(uctx);

	return queued || swept;
}

bool device_answer_doorbells(struct device *dev)
{
	struct ucontext *uctx;
	bool any = false;

	LIST_FOREACH(uctx, &dev->contexts, link)
		any |= context_answer_doorbells(uctx);
	return any;
}

void srq_flush_doorbells(void *front_end, void *srq)
{
	context_answer_doorbells(((struct usrq *)srq)->base.uctx);
}

/* A call queues its report before it ends, so the count is read first. */
static bool may_yet_ring(const struct uqp *qp)
{
	const struct ucontext *uctx = qp->base.uctx;
	struct doorbell_page *page = uctx->doorbell_page;

	return *calls_of_register(page, qp->doorbell.offset) % CALL_BEGUN != 0 ||
	       page->produced != uctx->doorbells.consumed;
}

/* A record is ahead of its doorbell for a moment in every post, so this looks twice. */
static void check_rung(struct nic *nic, struct uqp *qp)
{
	struct qp_doorbell *doorbell = &qp->doorbell;
	uint32_t psn = uqp_status(qp).fresh_psn;
	struct qp_progress progress = { 0 };
	bool is_stuck;

	nic_inspect_qp(nic, qp->qpn, &progress, NULL);
	is_stuck = progress.send_posted && progress.send_posted == doorbell->checked_posted &&
		   psn == doorbell->checked_psn && !may_yet_ring(qp);
	if (is_stuck && !doorbell->was_stuck)
		nic_check_qp_rung(nic, qp->qpn);
	doorbell->was_stuck = is_stuck;
	doorbell->checked_posted = progress.send_posted;
	doorbell->checked_psn = psn;
	if (!progress.send_posted)
		doorbell->has_posted = false;
}

static void check_context(struct ucontext *uctx, bool strict)
{
	struct nic *nic = uctx->dev->nic;
	struct uobject *object;

	/* A provider may write the record after the doorbell, and the sweep have come between. */
	for (size_t i = 0; uctx->doorbells.rang_unwrapped && i < uctx->doorbells.swept_count; i++)
		assume_rung(uctx, &uctx->doorbells.swept[i]);
	uctx->doorbells.rang_unwrapped = false;
	if (!strict && !uctx->doorbells.swept_count)
		return;
	ID_TABLE_FOREACH(object, &uctx->objects[OBJECT_QP]) {
		struct uqp *qp = ringable_qp(object);

		if (qp && qp->doorbell.is_raw)
			nic_poll_qp(nic, qp->qpn);
		if (qp && strict && (qp->doorbell.is_raw || qp->doorbell.has_posted))
			check_rung(nic, qp);
	}
}

static enum sweep_result sweep_context(struct ucontext *uctx, bool check)
{
	bool strict = uctx->dev->config.nic.strict;
	bool is_swept = uctx->doorbells.swept_count;
	bool rang = (is_swept || check) && context_answer_doorbells(uctx);

	if (check)
		check_context(uctx, strict);
	if (is_swept)
		return rang ? SWEEP_RANG : SWEEP_QUIET;
	return strict ? SWEEP_CHECKS_ONLY : SWEEP_UNNEEDED;
}

enum sweep_result device_sweep(struct device *dev, bool check)
{
	enum sweep_result result = SWEEP_UNNEEDED;
	struct ucontext *uctx;

	LIST_FOREACH(uctx, &dev->contexts, link) {
		enum sweep_result own = sweep_context(uctx, check);

		result = MAX(result, own);
	}
	return result;
}
