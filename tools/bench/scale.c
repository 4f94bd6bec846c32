/*
 * Run under `rnicemu run`: what many QPs, regions and clients cost the daemon in time and memory,
 * at a tenth of the full size and at the full size, and what they cost one busy QP.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "tools/regress/rig.h"

#define QPS 10000
#define REGIONS 100000
#define CLIENTS 64
#define PINNED (4 * GiB)
#define PAGE 4096
#define DEPTH 32

static pid_t daemon_pid;

void rig_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(1);
}

static void find_daemon(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	const char *path = getenv("RNICEMU_SOCKET");
	struct ucred peer;
	socklen_t size = sizeof(peer);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path ? path : "");
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		rig_fail("run this under rnicemu run");
	daemon_pid = peer.pid;
	close(fd);
}

static double daemon_bytes(void)
{
	char *path = xasprintf("/proc/%d/statm", daemon_pid), line[128], *resident;
	FILE *file = RIG_NEW(fopen(path, "r"));

	resident = strchr(RIG_NEW(fgets(line, sizeof(line), file)), ' ');
	fclose(file);
	free(path);
	return strtod(resident, NULL) * getpagesize();
}

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / SEC;
}

/* Calls `make` a tenth of `count` times, then the rest. Each call makes `each` things. */
static void grow(const char *things, int count, double each, void (*make)(void))
{
	double start = seconds(CLOCK_MONOTONIC), before = daemon_bytes();

	for (int made = 1; made <= count; made++) {
		make();
		if (made == count / 10 || made == count)
			printf("  %8.0f %-22s %7.2f us and %6.0f bytes each\n", made * each, things,
			       (seconds(CLOCK_MONOTONIC) - start) * 1e6 / made / each,
			       (daemon_bytes() - before) / made / each);
	}
}

static struct rig_dev *dev;

static struct rig_pair busy_pair(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	return rig_pair(dev, dev, &config);
}

/* Each pair carries one message, so that it holds what a used QP holds. */
static void make_qp_pair(void)
{
	static struct rig_config config;
	static struct rig_buf buf;
	struct rig_pair pair;

	if (!buf.mr) {
		buf = rig_buf(dev, PAGE, RIG_ACCESS);
		config = rig_defaults(IBV_QPT_RC);
		config.init.send_cq = rig_cq(dev, 16);
		config.buf_size = 0;
	}
	pair = rig_pair(dev, dev, &config);
	pair.a->buf = pair.b->buf = buf;
	rig_post_recv(pair.b, 0, 0, PAGE);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}

static uint8_t *address_space;

static void register_next(size_t size)
{
	RIG_NEW(ibv_reg_mr(dev->pd, address_space, size, RIG_ACCESS));
	address_space += size;
}

static void make_small_region(void)
{
	register_next(PAGE);
}

static void make_large_region(void)
{
	register_next(PINNED / 10);
}

/* The client keeps a connected pair until this process exits. */
static void make_client(void)
{
	static int lifeline[2];
	int ready[2];
	char byte;

	if ((!lifeline[1] && pipe(lifeline)) || pipe(ready))
		rig_fail("pipe: %m");
	fflush(stdout);
	if (!fork()) {
		close(lifeline[1]);
		dev = rig_open(NULL);
		busy_pair();
		_exit(write(ready[1], "", 1) != 1 || read(lifeline[0], &byte, 1));
	}
	close(ready[1]);
	if (read(ready[0], &byte, 1) != 1)
		rig_fail("a client failed");
	close(ready[0]);
}

/* Keeps each end's queue full for a moment, and stores the writes a second that each completes. */
static void stream(struct rig_end *const *ends, const uint32_t *lengths, double *rates, int count)
{
	double start = seconds(CLOCK_MONOTONIC), elapsed;
	struct ibv_wc wcs[DEPTH];

	for (int i = 0; i < count; i++) {
		rates[i] = 0;
		for (int n = 0; n < DEPTH; n++)
			rig_post_op(ends[i], IBV_WR_RDMA_WRITE, lengths[i]);
	}
	while ((elapsed = seconds(CLOCK_MONOTONIC) - start) < 0.3)
		for (int i = 0; i < count; i++)
			for (int n = ibv_poll_cq(ends[i]->cq, DEPTH, wcs); n > 0; n--, rates[i]++)
				rig_post_op(ends[i], IBV_WR_RDMA_WRITE, lengths[i]);
	for (int i = 0; i < count; i++) {
		rates[i] /= elapsed;
		for (int n = 0; n < DEPTH; n++)
			rig_expect(ends[i]->cq, IBV_WC_SUCCESS);
	}
}

static int compare_rates(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median_rate(struct rig_end *end, uint32_t length)
{
	double rates[7];

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		stream(&end, &length, &rates[i], 1);
	qsort(rates, ARRAY_SIZE(rates), sizeof(rates[0]), compare_rates);
	return rates[ARRAY_SIZE(rates) / 2];
}

static void report_idle(void)
{
	clockid_t clock;
	double before;

	RIG_OK(clock_getcpuclockid(daemon_pid, &clock));
	sleep(1);
	before = seconds(clock);
	sleep(2);
	printf("  the idle daemon uses %.3f%% of a core\n", (seconds(clock) - before) / 2 * 100);
}

int main(void)
{
	static const uint32_t lengths[] = { 64, 64 * KiB }, both_large[] = { 64 * KiB, 64 * KiB };
	struct rig_end *ends[2];
	double alone[2], shared[2];

	find_daemon();
	dev = rig_open(NULL);
	printf("%s\n", ibv_get_device_name(dev->context->device));
	address_space = mmap(NULL, PINNED + (size_t)REGIONS * PAGE + MiB, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	for (int i = 0; i < 2; i++) {
		ends[i] = busy_pair().a;
		alone[i] = median_rate(ends[0], lengths[i]);
	}
	grow("client processes", CLIENTS, 1, make_client);
	grow("connected QPs", QPS / 2, 2, make_qp_pair);
	grow("one-page regions", REGIONS, 1, make_small_region);
	grow("pinned pages", 10, PINNED / 10.0 / PAGE, make_large_region);
	for (int i = 0; i < 2; i++)
		printf("  beside all that, %u-byte writes keep %.0f%% of %.0f a second\n",
		       lengths[i], median_rate(ends[0], lengths[i]) / alone[i] * 100, alone[i]);
	stream(ends, both_large, shared, 2);
	printf("  two busy QPs get %.0f and %.0f 64 KiB writes a second\n", shared[0], shared[1]);
	stream(ends, lengths, shared, 2);
	printf("  a QP with 64-byte writes gets %.0f a second beside such a one\n", shared[0]);
	report_idle();
	return 0;
}
