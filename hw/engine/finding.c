#include "hw/engine/finding.h"

#include <stdlib.h>

#define FINDING_MAX 4096

void queue_finding(const struct queue_name *queue, const char *name, const char *format, ...)
{
	char text[FINDING_MAX];
	va_list args;

	if (!queue->nic->config.strict)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (queue->qp)
		qp_explain(queue->qp, NOTE_FINDING, name, "%s", text);
	else
		nic_explain(queue->nic, queue->srq->owner, NOTE_FINDING, name, "SRQ %#x: %s",
			    queue->srq->srqn, text);
}

static void keep_finding(struct wqe *wqe, const uint8_t *segment, const struct field *bad,
			 const char *text)
{
	if (!wqe->queue->nic->config.strict || wqe->bad)
		return;
	wqe->bad = bad;
	wqe->bad_segment = segment;
	wqe->finding = strdup(text);
}

void wqe_finding(struct wqe *wqe, const uint8_t *segment, const struct field *bad,
		 const char *format, ...)
{
	struct refusal why;
	va_list args;

	va_start(args, format);
	vrefuse(&why, NOTE_FINDING, wqe->printer->name, 0, format, args);
	va_end(args);
	keep_finding(wqe, segment, bad, why.text);
}

void wqe_malformed(struct wqe *wqe, enum ibv_wc_status status, const uint8_t *segment,
		   const struct field *bad, const char *format, ...)
{
	struct refusal why;
	va_list args;

	va_start(args, format);
	vrefuse(&why, NOTE_MISTAKE, "malformed-send-wqe", status, format, args);
	va_end(args);
	send_wr_refuse(wqe->wr, status, &why);
	keep_finding(wqe, segment, bad, why.text);
}

void wqe_not_modelled(struct wqe *wqe, const char *name, const char *format, ...)
{
	struct refusal why;
	va_list args;

	va_start(args, format);
	vrefuse(&why, NOTE_NOT_MODELLED, name, IBV_WC_LOC_QP_OP_ERR, format, args);
	va_end(args);
	send_wr_refuse(wqe->wr, IBV_WC_LOC_QP_OP_ERR, &why);
}

void wqe_print_segment(FILE *out, const struct wqe *wqe, const struct layout *layout,
		       const uint8_t *segment)
{
	layout_print(out, layout, segment, segment == wqe->bad_segment ? wqe->bad : NULL);
}

/* Out of memory, the finding still counts, with less to read. */
static void show_finding(struct wqe *wqe)
{
	char dump[FINDING_MAX] = "";
	FILE *out = fmemopen(dump, sizeof(dump) - 1, "w");

	if (out) {
		wqe->printer->print(out, wqe);
		fclose(out);
	}
	queue_finding(wqe->queue, wqe->printer->name, "%s WQE %u: %s%s", wqe->queue->side,
		      wqe->index, wqe->finding ? wqe->finding : wqe->bad->name, dump);
	free(wqe->finding);
	wqe->finding = NULL;
	wqe->bad = NULL;
}

void wqe_report(struct wqe *wqe)
{
	if (unlikely(wqe->bad))
		show_finding(wqe);
}
