#include "hw/core/trace.h"

#include <stdio.h>

#include "hw/core/qp.h"

void nic_trace(struct nic *nic, struct trace_event event)
{
	if (!nic->tracing)
		return;
	event.time = nic->host->ops->now(nic->host);
	(nic->host->ops->trace)(nic->host, &event);
}

void trace_emit(const struct qp *qp, struct trace_event event, const char *format, ...)
{
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	event.owner = qp->owner;
	event.qpn = qp->qpn;
	event.text = text;
	nic_trace(qp->nic, event);
}

void trace_packet(const struct qp *qp, enum trace_point point, const struct packet *packet)
{
	char text[256];

	packet_describe(packet, text, sizeof(text));
	trace_emit(qp, (struct trace_event){ .point = point }, "%s", text);
}
