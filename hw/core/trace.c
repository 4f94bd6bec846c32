#include "hw/core/trace.h"

#include <stdio.h>

#include "hw/core/qp.h"

void trace_emit(const struct qp *qp, struct trace_event event, const char *format, ...)
{
	struct host *host = qp->nic->host;
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	event.time = host->ops->now(host);
	event.owner = qp->owner;
	event.qpn = qp->qpn;
	event.text = text;
	(host->ops->trace)(host, &event);
}

void trace_packet(const struct qp *qp, enum trace_point point, const struct packet *packet)
{
	char text[256];

	packet_describe(packet, text, sizeof(text));
	trace_emit(qp, (struct trace_event){ .point = point }, "%s", text);
}
