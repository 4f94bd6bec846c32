/* What --strict finds in a queue or in one of its WQEs, and how that is shown. */
#pragma once

#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "util/field.h"

struct queue_name {
	struct nic *nic;
	struct qp *qp; /* NULL for an SRQ */
	const struct srq *srq;
	const char *side; /* "send" or "receive" */
};

static inline struct queue_name queue_of_sends(struct qp *qp)
{
	return (struct queue_name){ .nic = qp->nic, .qp = qp, .side = "send" };
}

static inline struct queue_name queue_of_receives(struct qp *qp)
{
	return (struct queue_name){ .nic = qp->nic, .qp = qp, .side = "receive" };
}

static inline struct queue_name queue_of_srq(const struct srq *srq)
{
	return (struct queue_name){ .nic = srq->nic, .srq = srq, .side = "receive" };
}

/* Under --strict, shows a finding, after the names of the NIC and of the QP or SRQ. */
void queue_finding(const struct queue_name *queue, const char *name, const char *format, ...)
	PRINTF(3, 4);

struct wqe;

/* How a vendor shows one kind of WQE. */
struct wqe_printer {
	const char *name; /* of its findings */
	/* Calls wqe_print_segment() for each part. */
	void (*print)(FILE *out, const struct wqe *wqe);
};

/* The NIC's own copy of a WQE, while it is decoded. A vendor's struct starts with one. */
struct wqe {
	const struct queue_name *queue;
	const struct wqe_printer *printer;
	const uint8_t *bytes;
	uint16_t index;
	struct send_wr *wr; /* what a send WQE becomes */

	/* The first finding, which waits for wqe_report(), when the whole WQE can be shown. */
	const struct field *bad;
	const uint8_t *bad_segment;
	char *finding;
};

/* Under --strict, notes that the field `bad` of the segment at `segment` is wrong. */
void wqe_finding(struct wqe *wqe, const uint8_t *segment, const struct field *bad,
		 const char *format, ...) PRINTF(4, 5);
/* For a send WQE that no correct provider writes: it fails, and that is a finding as well. */
void wqe_malformed(struct wqe *wqe, enum ibv_wc_status status, const uint8_t *segment,
		   const struct field *bad, const char *format, ...) PRINTF(5, 6);
/* For a send WQE that the real chip would execute: it fails with IBV_WC_LOC_QP_OP_ERR. */
void wqe_not_modelled(struct wqe *wqe, const char *name, const char *format, ...) PRINTF(3, 4);
/* Shows the finding, if there is one, and releases it. Every decoding ends with this. */
void wqe_report(struct wqe *wqe);
/* Prints a line for each field, and marks the one that the finding is about. */
void wqe_print_segment(FILE *out, const struct wqe *wqe, const struct layout *layout,
		       const uint8_t *segment);

/* The `fields` of a struct layout. */
#define WQE_FIELDS(...) ((const struct field *const[]){ __VA_ARGS__, NULL })
