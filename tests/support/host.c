#include "tests/support/host.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

uint64_t sim_now;

static struct test_host *test_host_of(struct host *host)
{
	return container_of(host, struct test_host, host);
}

static uint8_t *memory_at(const struct test_host *host, uint64_t bus, size_t length)
{
	size_t end = host->size - host->guard;

	if (host->memory && bus >= host->guard && bus <= end && length <= end - bus)
		return (uint8_t *)host->memory + bus;
	if (host->guard)
		abort();
	return NULL;
}

static void perform(const struct test_transfers *transfers, bool completions)
{
	for (unsigned int i = 0; i < transfers->count; i++) {
		const struct test_transfer *transfer = &transfers->queued[i];

		if (transfer->is_completion == completions)
			memmove(transfer->to, transfer->from, transfer->length);
	}
}

static void flush(struct test_transfers *transfers)
{
	perform(transfers, false);
	perform(transfers, true);
	transfers->count = 0;
}

static void queue(struct test_transfers *transfers, void *to, const void *from, size_t length,
		  unsigned int flags)
{
	struct test_transfer *transfer;

	if (transfers->count == TEST_HOST_QUEUED)
		flush(transfers);
	transfer = &transfers->queued[transfers->count++];
	transfer->to = to;
	transfer->from = from;
	transfer->length = length;
	transfer->is_completion = flags & DMA_COMPLETION;
	if (flags & (DMA_COPY | DMA_COMPLETION)) {
		if (length > DMA_COPY_MAX)
			abort();
		transfer->from = memcpy(transfer->copy, from, length);
	}
}

static int dma_read(struct host *base, uint64_t bus, void *buf, size_t length)
{
	struct test_host *host = test_host_of(base);
	const uint8_t *from;

	if (host->read)
		return host->read(bus, buf, length);
	from = memory_at(host, bus, length);
	if (!from)
		return -EFAULT;
	queue(&host->reads, buf, from, length, 0);
	return 0;
}

static int dma_write(struct host *base, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	struct test_host *host = test_host_of(base);
	uint8_t *to;

	if (host->write)
		return host->write(bus, buf, length, flags);
	to = memory_at(host, bus, length);
	if (!to)
		return -EFAULT;
	queue(&host->writes, to, buf, length, flags);
	return 0;
}

static int sync_reads(struct host *base)
{
	struct test_host *host = test_host_of(base);

	host->read_syncs += host->reads.count > 0;
	flush(&host->reads);
	return 0;
}

static void sync_writes(struct host *base)
{
	flush(&test_host_of(base)->writes);
}

static uint64_t now(struct host *base)
{
	return sim_now;
}

static void stall(struct host *base, uint64_t duration)
{
	sim_now += duration;
}

static void reschedule(struct host *base, uint64_t deadline)
{
	test_host_of(base)->deadline = deadline;
}

static void explain(struct host *base, owner_t owner, enum note_kind kind, const char *name,
		    const char *line)
{
	struct test_host *host = test_host_of(base);

	host->lines++;
	host->last_name = name;
	snprintf(host->last_line, sizeof(host->last_line), "%s", line);
	if (kind != NOTE_FINDING)
		return;
	host->findings++;
	snprintf(host->last_finding, sizeof(host->last_finding), "%s", line);
}

static void log_packet(struct host *base, const struct trace_event *event)
{
	FILE *log = test_host_of(base)->packet_log;
	/* Keys may be random, so they are left out. */
	const char *end = strstr(event->text, " rkey=") ?: strchr(event->text, '\0');

	if (log && (event->point == TRACE_TX || event->point == TRACE_RX))
		fprintf(log, "%" PRIu64 " %s %#x %.*s\n", sim_now,
			event->point == TRACE_TX ? "tx" : "rx", event->qpn,
			(int)(end - event->text), event->text);
}

static void count_event(void *front_end, const struct nic_event *event)
{
	struct test_host *host = front_end;

	if (event->kind == NIC_EVENT_COMPLETION)
		host->completion_events++;
	else if (event->kind != NIC_EVENT_FLUSH_START && event->kind != NIC_EVENT_FLUSH_END)
		host->events[event->type]++;
}

void test_host_start(struct test_host *host, const struct nic_config *config,
		     const struct link_config *link)
{
	static const struct host_ops host_ops = {
		.dma_read = dma_read,
		.dma_write = dma_write,
		.sync_reads = sync_reads,
		.sync_writes = sync_writes,
		.now = now,
		.stall = stall,
		.reschedule = reschedule,
		.explain = explain,
		.trace = log_packet,
	};
	static const struct front_end_ops front_end_ops = { .event = count_event };
	struct link_config offline = { .offline = true };
	struct refusal why;

	host->host.ops = &host_ops;
	host->deadline = NEVER;
	gid_parse("127.0.0.2", &offline.addr);
	if (link_open(link ? link : &offline, &host->link, &why)) {
		warnx("%s", why.text);
		abort();
	}
	host->nic = nic_new(config, &host->host, host->link);
	nic_attach(host->nic, &front_end_ops, host);
}

void test_host_stop(struct test_host *host)
{
	nic_free(host->nic);
	link_close(host->link);
}

void test_host_run(struct test_host *host)
{
	bool more;

	do {
		nic_lock(host->nic);
		more = nic_run(host->nic);
		nic_unlock(host->nic);
	} while (more);
}
