#include "hw/transport/responder.h"

#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/transport/receive.h"
#include "hw/transport/response.h"

void responder_init(struct qp *qp)
{
	qp->resp = (struct responder){ 0 };
	STAILQ_INIT(&qp->resp.receives);
	STAILQ_INIT(&qp->resp.responses);
}

void responder_start(struct qp *qp)
{
	qp->resp.expected_psn = qp->attr.rq_psn & PSN_MASK;
	qp->resp.srq = qp->srq;
}

void responder_reset(struct qp *qp)
{
	responder_abandon_message(qp);
	response_discard_all(qp);
	recv_list_free(&qp->resp.receives);
	free(qp->resp.spare);
	free(qp->resp.atomics);
	responder_init(qp);
}

void responder_return_receive(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	struct recv_list *origin = resp->srq ? &resp->srq->returned : &resp->receives;

	if (resp->recv)
		STAILQ_INSERT_HEAD(origin, resp->recv, link);
	resp->recv = NULL;
}

void responder_abandon_message(struct qp *qp)
{
	struct responder *resp = &qp->resp;

	responder_return_receive(qp);
	resp->srq = qp->srq;
	resp->message = 0;
	free(resp->held);
	resp->held = NULL;
}

void responder_flush(struct qp *qp)
{
	if (!qp->resp.failing)
		response_discard_all(qp);
	receive_flush_all(qp);
	responder_abandon_message(qp);
}
