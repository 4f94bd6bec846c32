#include "wire/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "util/log.h"
#include "util/writer.h"
#include "wire/frame.h"

#define SNAP_LENGTH (128 * KiB)
#define CHUNK_SIZE (256 * KiB)
/* A NIC outruns a disk. This holds a default perftest bandwidth run if nothing is written. */
#define MAX_BACKLOG (512 * MiB)

/* Records, each a pcap_pkthdr and its frame. */
struct chunk {
	STAILQ_ENTRY(chunk) link;
	size_t used;
	uint8_t data[CHUNK_SIZE];
};

struct listener {
	const void *link;
	struct gid addr;
	uint16_t port;
};

struct capture {
	char *path;
	int fd;
	pcap_t *pcap;
	pcap_dumper_t *dumper;
	pthread_t writer;
	int error;	/* of the first write that failed */
	int64_t length; /* of all that was written before that */
	int64_t whole;	/* the length after the last whole chunk */

	pthread_mutex_t lock;
	pthread_cond_t filled;
	STAILQ_HEAD(, chunk) queue;
	struct chunk *last; /* of the queue */
	size_t backlog;
	unsigned long lost;
	_Atomic bool closing;
	bool failed;
	struct listener *listeners;
	size_t listener_count;

	/* Holds any chunk, so that a reader of the file sees only whole records. */
	char file_buffer[2 * CHUNK_SIZE];
};

static ssize_t write_file(void *cookie, const char *data, size_t size)
{
	struct capture *capture = cookie;

	if (!capture->error)
		capture->error = -write_all(capture->fd, data, size, &capture->closing);
	if (capture->error)
		return 0;
	capture->length += (int64_t)size;
	return (ssize_t)size;
}

static bool flush_file(struct capture *capture)
{
	bool cut;

	pcap_dump_flush(capture->dumper);
	if (!capture->error) {
		capture->whole = capture->length;
		return true;
	}
	cut = !ftruncate(capture->fd, capture->whole);
	log_alert("cannot write the capture %s: %s; it ends %s, and traffic goes on", capture->path,
		  write_error_text(capture->error), cut ? "with the last whole packet" : "here");
	return false;
}

static bool write_chunk(struct capture *capture, const struct chunk *chunk)
{
	struct pcap_pkthdr header;

	for (size_t at = 0; at < chunk->used; at += sizeof(header) + header.caplen) {
		memcpy(&header, chunk->data + at, sizeof(header));
		pcap_dump((u_char *)capture->dumper, &header, chunk->data + at + sizeof(header));
	}
	return flush_file(capture);
}

/* Waits for one; NULL once the capture is closing and none is left. */
static struct chunk *take_chunk(struct capture *capture, bool failed)
{
	struct chunk *chunk;

	pthread_mutex_lock(&capture->lock);
	capture->failed = failed;
	while (!(chunk = STAILQ_FIRST(&capture->queue)) && !capture->closing)
		pthread_cond_wait(&capture->filled, &capture->lock);
	if (chunk) {
		STAILQ_REMOVE_HEAD(&capture->queue, link);
		capture->backlog -= CHUNK_SIZE;
	}
	if (chunk == capture->last)
		capture->last = NULL;
	pthread_mutex_unlock(&capture->lock);
	return chunk;
}

static void *write_chunks(void *arg)
{
	struct capture *capture = arg;
	bool failed;
	sigset_t all;

	/* SIGPIPE and SIGXFSZ become write errors. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	failed = !flush_file(capture);
	for (struct chunk *chunk; (chunk = take_chunk(capture, failed)); free(chunk))
		failed = failed || !write_chunk(capture, chunk);
	return NULL;
}

static void capture_free(struct capture *capture)
{
	if (capture->dumper)
		pcap_dump_close(capture->dumper);
	pcap_close(capture->pcap);
	close(capture->fd);
	free(capture->listeners);
	free(capture->path);
	free(capture);
}

int capture_open(const char *path, struct capture **out, struct refusal *why)
{
	/* Packets hold the applications' data and keys. */
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC,
		      S_IRUSR | S_IWUSR);
	struct capture *capture;
	FILE *file;
	int err;

	if (fd < 0)
		return refuse(why, "cannot-capture", errno, "cannot create the capture %s: %m",
			      path);
	capture = xzalloc(sizeof(*capture));
	capture->fd = fd;
	file = fopencookie(capture, "w", (cookie_io_functions_t){ .write = write_file });
	capture->path = xasprintf("%s", path);
	pthread_mutex_init(&capture->lock, NULL);
	pthread_cond_init(&capture->filled, NULL);
	STAILQ_INIT(&capture->queue);
	setvbuf(file, capture->file_buffer, _IOFBF, sizeof(capture->file_buffer));
	capture->pcap = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, SNAP_LENGTH,
							     PCAP_TSTAMP_PRECISION_NANO);
	capture->dumper = pcap_dump_fopen(capture->pcap, file);
	err = capture->dumper ? pthread_create(&capture->writer, NULL, write_chunks, capture) : EIO;
	if (err) {
		capture_free(capture);
		return refuse(why, "cannot-capture", err, "cannot start the capture %s: %s", path,
			      strerror(err));
	}
	*out = capture;
	return 0;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	pthread_mutex_lock(&capture->lock);
	capture->closing = true;
	pthread_cond_signal(&capture->filled);
	pthread_mutex_unlock(&capture->lock);
	pthread_join(capture->writer, NULL);
	if (capture->lost)
		log_alert("the capture %s lacks %lu packets", capture->path, capture->lost);
	capture_free(capture);
}

/* Room for a record at the end of the queue, or NULL. */
static uint8_t *reserve(struct capture *capture, size_t size)
{
	struct chunk *chunk = capture->last;

	if (!chunk || chunk->used + size > CHUNK_SIZE) {
		chunk = capture->backlog < MAX_BACKLOG ? malloc(sizeof(*chunk)) : NULL;
		if (!chunk) {
			if (!capture->lost++)
				log_alert(
					"the capture %s is %s behind the traffic, and loses packets",
					capture->path, format_size(capture->backlog).text);
			return NULL;
		}
		chunk->used = 0;
		STAILQ_INSERT_TAIL(&capture->queue, chunk, link);
		capture->last = chunk;
		capture->backlog += CHUNK_SIZE;
		pthread_cond_signal(&capture->filled);
	}
	chunk->used += size;
	return chunk->data + chunk->used - size;
}

static void add_record(struct capture *capture, const uint8_t *headers, size_t header_size,
		       const uint8_t *data, size_t size)
{
	struct pcap_pkthdr header;
	struct timespec now;
	uint8_t *out;

	header.caplen = header.len = header_size + size;
	pthread_mutex_lock(&capture->lock);
	out = capture->failed ? NULL : reserve(capture, sizeof(header) + header.caplen);
	if (out) {
		clock_gettime(CLOCK_REALTIME, &now);
		/* At nanosecond precision libpcap keeps them in tv_usec. */
		header.ts = (struct timeval){ now.tv_sec, now.tv_nsec };
		out = mempcpy(out, &header, sizeof(header));
		out = mempcpy(out, headers, header_size);
		if (size)
			memcpy(out, data, size);
	}
	pthread_mutex_unlock(&capture->lock);
}

void capture_add_frame(struct capture *capture, const struct iovec *frame)
{
	add_record(capture, frame->iov_base, frame->iov_len, NULL, 0);
}

void capture_add(struct capture *capture, const struct envelope *envelope, const uint8_t *data,
		 size_t size)
{
	uint8_t headers[MAX_ETHERNET_HEADER + MAX_ENVELOPE];
	struct envelope addressed = *envelope;
	struct route *route = &addressed.route;

	if (mac_is_zero(route->smac)) {
		gid_to_mac(&route->src, route->smac);
		gid_to_mac(&route->dst, route->dmac);
	}
	add_record(capture, headers, frame_build_headers(&addressed, size, headers), data, size);
}

void capture_attach(struct capture *capture, const void *link, const struct gid *addr,
		    uint16_t port)
{
	struct listener *listeners;

	pthread_mutex_lock(&capture->lock);
	listeners =
		reallocarray(capture->listeners, capture->listener_count + 1, sizeof(*listeners));
	if (listeners) {
		listeners[capture->listener_count++] = (struct listener){ link, *addr, port };
		capture->listeners = listeners;
	} else {
		log_alert("the capture %s lacks the packets that come to %s: %m", capture->path,
			  gid_format(addr).text);
	}
	pthread_mutex_unlock(&capture->lock);
}

void capture_detach(struct capture *capture, const void *link, const struct gid *addr)
{
	size_t kept = 0;

	pthread_mutex_lock(&capture->lock);
	for (size_t i = 0; i < capture->listener_count; i++) {
		const struct listener *listener = &capture->listeners[i];

		if (listener->link != link || !gid_equal(&listener->addr, addr))
			capture->listeners[kept++] = *listener;
	}
	capture->listener_count = kept;
	pthread_mutex_unlock(&capture->lock);
}

static const void *first_listener(const struct capture *capture, const struct gid *addr,
				  uint16_t port)
{
	for (size_t i = 0; i < capture->listener_count; i++) {
		const struct listener *listener = &capture->listeners[i];

		if (listener->port == port && gid_equal(&listener->addr, addr))
			return listener->link;
	}
	return NULL;
}

bool capture_wants_received(struct capture *capture, const void *link,
			    const struct envelope *envelope)
{
	const struct route *route = &envelope->route;
	bool wanted;

	pthread_mutex_lock(&capture->lock);
	wanted = !first_listener(capture, &route->src, route->src_port) &&
		 first_listener(capture, &route->dst, envelope->dst_port) == link;
	pthread_mutex_unlock(&capture->lock);
	return wanted;
}
