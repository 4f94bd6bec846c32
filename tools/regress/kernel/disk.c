#include "tools/regress/kernel/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "tools/regress/kernel/pages.h"
#include "tools/regress/kernel/system.h"

/* Each transfer's data starts at its own place in the pattern, so stale data is wrong data. */
#define PATTERN_STARTS (64 * KiB)
/* This much on each side of a transfer is checked at once. */
#define MARGIN 256

static uint8_t *pattern;
static aio_context_t context;

void disk_create(struct disk *disk)
{
	int fd;

	mount_once("tmpfs", IMAGE_FOLDER);
	unlink(IMAGE);
	fd = CHECKED(open(IMAGE, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
	CHECKED(ftruncate(fd, IMAGE_SIZE));
	*disk = (struct disk){ .fd = -1,
			       .image = mmap(NULL, IMAGE_SIZE, PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_POPULATE, fd, 0) };
	if (disk->image == MAP_FAILED)
		rig_fail("mapping the image: %s", strerror(errno));
	close(fd);
	pattern = xzalloc(MAX_TRANSFER + PATTERN_STARTS);
	rig_fill(pattern, MAX_TRANSFER + PATTERN_STARTS, 1);
	if (syscall(SYS_io_setup, MAX_EXCHANGE, &context))
		skip_case("the kernel has no AIO: %s", strerror(errno));
}

/* By default the block layer splits requests well below the limit of their driver. */
static void allow_largest_requests(const char *queue)
{
	uint64_t most =
		MIN(read_number(text_of("%s/max_hw_sectors_kb", queue)), MAX_TRANSFER / KiB);

	try_write(text_of("%s/max_sectors_kb", queue), text_of("%" PRIu64, most));
	/* Each transfer is to reach the driver as it is. */
	try_write(text_of("%s/nomerges", queue), "2");
}

void disk_open(struct disk *disk, const char *path)
{
	const char *queue, *mask;
	struct stat status;

	WAIT_FOR((disk->fd = open(path, O_RDWR | O_DIRECT | O_CLOEXEC)) >= 0,
		 text_of("%s to open (%s)", path, strerror(errno)));
	CHECKED(fstat(disk->fd, &status));
	disk->unit = disk->align = 1;
	if (!S_ISBLK(status.st_mode))
		return;
	queue = text_of("/sys/dev/block/%u:%u/queue", major(status.st_rdev), minor(status.st_rdev));
	disk->unit = read_number(text_of("%s/logical_block_size", queue));
	/* Linux has allowed less than a block since 6.0. */
	mask = text_of("%s/dma_alignment", queue);
	disk->align = exists(mask) ? read_number(mask) + 1 : disk->unit;
	allow_largest_requests(queue);
}

static size_t length_of(const struct transfer *transfer)
{
	size_t length = 0;

	for (int i = 0; i < transfer->count; i++)
		length += transfer->pieces[i].iov_len;
	return length;
}

/* One transfer, as it goes there and back. */
struct trip {
	const struct transfer *transfer;
	size_t length;
	const uint8_t *data;
	struct iocb request;
	bool failed;
};

static const char *describe(const struct trip *trip)
{
	const struct transfer *transfer = trip->transfer;

	return text_of("%s of %zu bytes in %d piece%s, from byte %zu of a page",
		       trip->request.aio_lio_opcode == IOCB_CMD_PREADV ? "read" : "write",
		       trip->length, transfer->count, transfer->count == 1 ? "" : "s",
		       (size_t)((uintptr_t)transfer->pieces[0].iov_base % PAGE));
}

static void take_outcome(const struct disk *disk, const struct io_event *event, struct trip *trips)
{
	struct trip *trip = &trips[event->data];

	trip->failed = event->res != (int64_t)trip->length;
	if (!trip->failed || disk->may_fail)
		return;
	if (event->res < 0)
		rig_fail("%s: %s", describe(trip), strerror((int)-event->res));
	rig_fail("%s: only %lld were done", describe(trip), (long long)event->res);
}

static void run_all(struct disk *disk, struct trip *trips, size_t count, uint16_t opcode)
{
	struct timespec patience = { .tv_sec = (time_t)(2 * rig_patience / SEC) };
	struct iocb *requests[MAX_EXCHANGE];
	struct io_event events[MAX_EXCHANGE];

	for (size_t i = 0; i < count; i++) {
		const struct transfer *transfer = trips[i].transfer;

		trips[i].request = (struct iocb){ .aio_data = i,
						  .aio_lio_opcode = opcode,
						  .aio_fildes = disk->fd,
						  .aio_buf = (uintptr_t)transfer->pieces,
						  .aio_nbytes = transfer->count,
						  .aio_offset = (int64_t)transfer->position };
		requests[i] = &trips[i].request;
		disk->bytes_moved += trips[i].length;
	}
	if (disk->fault && disk->fault_on_reads == (opcode == IOCB_CMD_PREADV)) {
		set_fault(disk->fault);
		disk->fault = NULL;
	}
	for (size_t sent = 0; sent < count;)
		sent += CHECKED(syscall(SYS_io_submit, context, count - sent, requests + sent));
	for (size_t left = count, got; left; left -= got) {
		got = CHECKED(syscall(SYS_io_getevents, context, 1, left, events, &patience));
		if (!got) {
			log_blocked_tasks();
			rig_fail("%s: %zu of %zu such requests are not done after %ld s",
				 describe(trips), left, count, (long)patience.tv_sec);
		}
		for (size_t i = 0; i < got; i++)
			take_outcome(disk, &events[i], trips);
	}
}

/* The memory that is put in words only if it is wrong. */
static void check_part(const struct trip *trip, const char *part, int number, const void *got,
		       const void *expected, size_t size)
{
	if (memcmp(got, expected, size) != 0)
		rig_check_same(text_of("%s: %s%s", describe(trip), part,
				       number < 0 ? "" : text_of(" %d", number)),
			       got, expected, size);
}

static void fill_pieces(const struct trip *trip)
{
	const uint8_t *data = trip->data;

	for (int i = 0; i < trip->transfer->count; i++) {
		const struct iovec *piece = &trip->transfer->pieces[i];

		memcpy(piece->iov_base, data, piece->iov_len);
		data += piece->iov_len;
	}
}

static void check_pieces(const struct trip *trip)
{
	const uint8_t *data = trip->data;

	for (int i = 0; i < trip->transfer->count && !trip->failed; i++) {
		const struct iovec *piece = &trip->transfer->pieces[i];

		check_part(trip, "piece", i, piece->iov_base, data, piece->iov_len);
		data += piece->iov_len;
	}
}

static void clear_pieces(const struct trip *trip)
{
	for (int i = 0; i < trip->transfer->count; i++)
		memset(trip->transfer->pieces[i].iov_base, 0, trip->transfer->pieces[i].iov_len);
}

static void check_margins(const struct disk *disk, const struct trip *trip)
{
	static const uint8_t zeros[MARGIN];
	const uint8_t *place = disk->image + trip->transfer->position;

	check_part(trip, "before it on the target", -1, place - MARGIN, zeros, MARGIN);
	check_part(trip, "after it on the target", -1, place + trip->length, zeros, MARGIN);
	for (int i = 0; i < trip->transfer->count; i++) {
		const struct iovec *piece = &trip->transfer->pieces[i];
		const uint8_t *start = piece->iov_base;

		check_part(trip, "before piece", i, start - MARGIN, zeros, MARGIN);
		check_part(trip, "after piece", i, start + piece->iov_len, zeros, MARGIN);
	}
}

void exchange(struct disk *disk, const struct transfer *transfers, size_t count)
{
	static uint64_t random;
	struct trip trips[MAX_EXCHANGE], *end = trips + count, *trip;

	for (size_t i = 0; i < count; i++) {
		trips[i] = (struct trip){ .transfer = &transfers[i],
					  .length = length_of(&transfers[i]),
					  .data = pattern + random_next(&random) % PATTERN_STARTS };
		fill_pieces(&trips[i]);
	}
	run_all(disk, trips, count, IOCB_CMD_PWRITEV);
	for (trip = trips; trip < end; trip++) {
		uint8_t *place = disk->image + trip->transfer->position;

		if (trip->failed)
			memcpy(place, trip->data, trip->length);
		check_part(trip, "on the target", -1, place, trip->data, trip->length);
		clear_pieces(trip);
	}
	run_all(disk, trips, count, IOCB_CMD_PREADV);
	for (trip = trips; trip < end; trip++) {
		check_pieces(trip);
		clear_pieces(trip);
		memset(disk->image + trip->transfer->position, 0, trip->length);
	}
	for (trip = trips; trip < end; trip++)
		check_margins(disk, trip);
}

void disk_check_untouched(const struct disk *disk)
{
	check_zeros("the image, outside every write", disk->image, IMAGE_SIZE);
}
