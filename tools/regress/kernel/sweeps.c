/* Shapes of I/O that take a consumer across the limits of page lists, SGEs and queues. */
#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/pages.h"

/* Buffers start a page in, and leave room for their offsets and margins. */
#define MEMORY_SIZE (MAX_TRANSFER + 4 * PAGE)
/* Past the SGEs of a WQE, which are 30 for a READ and up to 63 for others. */
#define EVERY_COUNT_TO 34
#define MAX_PIECES 1024
#define SECTOR 512

/* Limits on pages and pieces are powers of two, or one less to leave room for an offset. */
static const unsigned int limits[] = { 64, 128, 256, 512 };

static uint64_t random_state;

static uint64_t random_below(uint64_t bound)
{
	return random_next(&random_state) % bound;
}

/* Files allow any position, and a target's buffers then start within a page too. */
static void exchange_pieces(struct disk *disk, const struct iovec *pieces, int count)
{
	uint64_t position = PAGE + align_down(random_below(MiB), disk->unit);

	exchange(disk, &(struct transfer){ pieces, count, position }, 1);
}

static void exchange_one(struct disk *disk, uint8_t *start, size_t length)
{
	exchange_pieces(disk, &(struct iovec){ start, align_up(length, disk->unit) }, 1);
}

static void check_memory(const uint8_t *memory, size_t size)
{
	check_zeros("the buffers, outside every read", memory, size);
}

/* Data goes inside a command up to a threshold, which for RPC counts its headers too. */
static void sweep_inline_sizes(struct disk *disk, uint8_t *start)
{
	for (size_t length = SECTOR; length <= 4 * PAGE + SECTOR; length += SECTOR)
		exchange_one(disk, start, length);
	if (disk->unit > 1)
		return;
	for (size_t length = 1; length <= 8; length++)
		exchange_one(disk, start, length);
	for (size_t length = PAGE - 300; length <= PAGE + 3; length += 3)
		exchange_one(disk, start, length);
}

void sweep_sizes(struct disk *disk)
{
	uint8_t *memory = pages_scattered(MEMORY_SIZE), *start = memory + PAGE;

	sweep_inline_sizes(disk, start);
	for (size_t pages = 5; pages <= EVERY_COUNT_TO; pages++)
		exchange_one(disk, start, pages * PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		for (size_t pages = limits[i] - 1; pages <= limits[i] + 1; pages++)
			exchange_one(disk, start, pages * PAGE);
	exchange_one(disk, start, MAX_TRANSFER);
	check_memory(memory, MEMORY_SIZE);
}

/* With an offset, a length of N pages needs N + 1 entries. */
void sweep_unaligned(struct disk *disk)
{
	static const unsigned int counts[] = { 1, 2, 3, 4, 15, 16, 29, 30, 31, 32 };
	const size_t offsets[] = { disk->align, SECTOR, PAGE / 2 + disk->align,
				   PAGE - disk->align };
	uint8_t *memory = pages_scattered(MEMORY_SIZE), *start = memory + PAGE;

	for (size_t n = 0; n < ARRAY_SIZE(offsets); n++) {
		exchange_one(disk, start + offsets[n], SECTOR);
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			exchange_one(disk, start + offsets[n], (size_t)counts[i] * PAGE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		exchange_one(disk, start + disk->align, (size_t)(limits[i] - 1) * PAGE);
		exchange_one(disk, start + PAGE - SECTOR, (size_t)limits[i] * PAGE);
	}
	check_memory(memory, MEMORY_SIZE);
}

enum joint {
	JOINT_ANYWHERE,	      /* a piece starts and ends anywhere */
	JOINT_STARTS_ON_PAGE, /* and ends within it */
	JOINT_ENDS_ON_PAGE,   /* and starts within it */
	JOINT_TOUCHING,	      /* it starts where the last one ended */
	JOINT_KINDS,
};

/* Each piece has a page to start in, so MAX_PIECES of them fit the memory. */
static void exchange_vector(struct disk *disk, uint8_t *start, int count, enum joint joint)
{
	struct iovec pieces[MAX_PIECES];
	uint8_t *end = start;

	for (int i = 0; i < count; i++) {
		size_t length = align_up(1 + random_below(PAGE / 2), disk->unit);
		size_t offset = align_down(random_below(PAGE), disk->align);
		uint8_t *page = start + (size_t)i * PAGE, *base = end;

		if (joint == JOINT_ANYWHERE)
			base = MAX(end, page + offset);
		else if (joint == JOINT_STARTS_ON_PAGE)
			base = page;
		else if (joint == JOINT_ENDS_ON_PAGE)
			base = page + PAGE - length;
		pieces[i] = (struct iovec){ base, length };
		end = base + align_up(length, disk->align);
	}
	exchange_pieces(disk, pieces, count);
}

void sweep_gaps(struct disk *disk)
{
	uint8_t *memory = pages_scattered(MEMORY_SIZE), *start = memory + PAGE;

	for (enum joint joint = 0; joint < JOINT_KINDS; joint++)
		for (int count = 2; count <= 5; count++)
			exchange_vector(disk, start, count, joint);
	for (int count = 6; count <= EVERY_COUNT_TO; count++)
		exchange_vector(disk, start, count, count % JOINT_KINDS);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		exchange_vector(disk, start, (int)limits[i] + 1, JOINT_STARTS_ON_PAGE);
	exchange_vector(disk, start, MAX_PIECES, JOINT_ANYWHERE);
	check_memory(memory, MEMORY_SIZE);
}

/* One element of a scatter list then fills many entries of a page list, or more than it has. */
void sweep_huge_pages(struct disk *disk)
{
	uint8_t *memory = pages_huge(3 * HUGE_PAGE), *boundary = memory + HUGE_PAGE;

	exchange_one(disk, boundary - SECTOR, 2 * SECTOR);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		size_t length = (size_t)limits[i] * PAGE;

		exchange_one(disk, boundary, length);
		exchange_one(disk, boundary - length / 2 + disk->align, length);
	}
	exchange_one(disk, memory + PAGE + SECTOR, MAX_TRANSFER);
	check_memory(memory, 3 * HUGE_PAGE);
}

/* A page list then fills up in the middle of an element. */
void sweep_fragments(struct disk *disk)
{
	static const unsigned int runs[] = { 3, 1, 16, 2, 31, 1, 1, 64, 5, 33, 129, 7, 0 };
	uint8_t *memory = pages_in_runs(MEMORY_SIZE, runs);

	for (int i = 0; i < 24; i++) {
		size_t length = 1 + random_below(SECTOR << (i / 2 + 1));
		size_t offset = align_down(random_below(MAX_TRANSFER - length), disk->align);

		exchange_one(disk, memory + PAGE + offset, length);
	}
	check_memory(memory, MEMORY_SIZE);
}

/* Transfers of random lengths up to `stride`, all in flight at once. */
static void exchange_many(struct disk *disk, uint8_t *start, size_t count, size_t stride)
{
	struct transfer transfers[MAX_EXCHANGE];
	struct iovec pieces[MAX_EXCHANGE];

	for (size_t i = 0; i < count; i++) {
		size_t length = align_up(stride / 4 + random_below(3 * stride / 4), disk->unit);

		pieces[i] = (struct iovec){ start + i * stride, length };
		transfers[i] = (struct transfer){ &pieces[i], 1, PAGE + i * stride };
	}
	exchange(disk, transfers, count);
}

/* Each round has more requests than any queue takes. */
void sweep_depth(struct disk *disk)
{
	uint8_t *memory = pages_scattered(MEMORY_SIZE), *start = memory + PAGE;

	exchange_many(disk, start, 300, 3 * PAGE);
	exchange_many(disk, start, 20, 48 * PAGE);
	check_memory(memory, MEMORY_SIZE);
}

void sweep_sample(struct disk *disk)
{
	static const size_t lengths[] = {
		1, 1021, PAGE, PAGE + 1, 2 * PAGE, 4 * PAGE, 15 * PAGE + 3, 31 * PAGE, 33 * PAGE,
	};
	const size_t size = HUGE_PAGE;
	uint8_t *memory = pages_scattered(size), *start = memory + PAGE;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		exchange_one(disk, start, lengths[i]);
		exchange_one(disk, start + PAGE - disk->align, lengths[i]);
	}
	exchange_one(disk, start + SECTOR, MiB + PAGE);
	for (enum joint joint = 0; joint < JOINT_KINDS; joint++)
		exchange_vector(disk, start, 3, joint);
	exchange_vector(disk, start, 40, JOINT_ANYWHERE);
	exchange_many(disk, start, 40, 3 * PAGE);
	check_memory(memory, size);
}

void exchange_bulk(struct disk *disk)
{
	static uint8_t *memory;

	if (!memory)
		memory = pages_scattered(HUGE_PAGE);
	exchange_many(disk, memory + PAGE, 12, 40 * PAGE);
	check_memory(memory, HUGE_PAGE);
}
