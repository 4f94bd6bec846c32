/* Plays QEMU to the vfio-user server. Numbers are the specifications', not the server's names. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "pci/server.h"
#include "tests/pci/function.h"
#include "tests/support/test.h"
#include "util/stream.h"

enum {
	VERSION = 1,
	MAP,
	UNMAP,
	DEVICE_INFO,
	REGION_INFO,
	IRQ_INFO = 7,
	SET_IRQS,
	READ,
	WRITE
};
enum {
	RESET = 13,
	BAR0 = 0,
	BAR1 = 2,
	CONFIG = 7,
	MSIX = 2,
	ASSIGN = 0x24,
	DISABLE = 0x21
};

#define RAM 0x100000
#define RAM_SIZE (64 * KiB)

static struct toy toy;
static struct pci_server *server;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *reported;
static char folder[] = "/tmp/rnicemu-test.XXXXXX";
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static int guest;
static uint32_t reply[2048];

static void take_lock(struct pci_host *unused)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(struct pci_host *unused, bool written)
{
	pthread_mutex_unlock(&lock);
}

static void report(struct pci_host *unused, const struct refusal *why)
{
	reported = why->name;
}

static struct pci_host host = { take_lock, drop_lock, report };

static void expect_report(const char *name)
{
	pthread_mutex_lock(&lock);
	ck_assert_pstr_eq(reported, name);
	pthread_mutex_unlock(&lock);
}

static int dial(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	ck_assert_int_eq(connect(fd, &address, sizeof(address)), 0);
	return fd;
}

static void post(uint16_t command, uint32_t flags, const void *payload, size_t size, int fd)
{
	uint32_t header[4] = { (uint32_t)command << 16 | 0x55, 16 + size, flags };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct iovec parts[] = { { header, sizeof(header) }, { (void *)payload, size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	struct cmsghdr *rights = (struct cmsghdr *)control;

	if (fd >= 0) {
		*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	ck_assert_int_eq(sendmsg(guest, &message, 0), 16 + size);
}

/* Returns the reply's errno, and leaves its payload in `reply`. */
static int call(uint16_t command, const void *payload, size_t size, int fd)
{
	uint32_t header[4];

	post(command, 0, payload, size, fd);
	ck_assert(read_all(guest, header, sizeof(header)));
	ck_assert_uint_eq(header[0], (uint32_t)command << 16 | 0x55);
	ck_assert_uint_eq(header[2], header[3] ? 0x21 : 1);
	ck_assert(read_all(guest, reply, header[1] - 16));
	return header[3];
}

#define CALL(command, fd, ...) \
	call(command, (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }), fd)

static uint64_t get(uint32_t region, uint64_t offset, uint32_t size)
{
	uint64_t value = 0;

	ck_assert_int_eq(CALL(READ, -1, offset, offset >> 32, region, size), 0);
	memcpy(&value, &reply[4], size);
	return value;
}

static void put(uint32_t region, uint32_t offset, uint32_t size, uint64_t value)
{
	uint32_t payload[] = { offset, 0, region, size, value, value >> 32 };

	ck_assert_int_eq(call(WRITE, payload, 16 + size, -1), 0);
}

static void connect_guest(void)
{
	guest = dial();
	ck_assert_int_eq(CALL(VERSION, -1, 0), 0);
}

static int new_ram(bool sealed)
{
	int fd = memfd_create("guest-ram", MFD_ALLOW_SEALING);

	ck_assert_int_eq(ftruncate(fd, RAM_SIZE), 0);
	if (sealed)
		ck_assert_int_eq(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	return fd;
}

static int map(int fd, uint32_t flags, uint32_t offset, uint32_t at, uint32_t size)
{
	return CALL(MAP, fd, 32, flags, offset, 0, at, 0, size, 0);
}

/* In two pieces, as QEMU maps it around a ROM. Also turns on bus mastering. */
static uint8_t *give_ram(void)
{
	int fd = new_ram(true);
	uint8_t *ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	ck_assert_int_eq(map(fd, 3, 0, RAM, RAM_SIZE / 2), 0);
	ck_assert_int_eq(map(fd, 3, RAM_SIZE / 2, RAM + RAM_SIZE / 2, RAM_SIZE / 2), 0);
	close(fd);
	put(CONFIG, 4, 2, 6);
	return ram;
}

static int dma(uint64_t from, uint64_t to, uint64_t length, unsigned int flags)
{
	put(BAR0, TOY(from), 8, from);
	put(BAR0, TOY(to), 8, to);
	put(BAR0, TOY(length), 8, length);
	put(BAR0, TOY(copy), 8, flags);
	return (int)get(BAR0, TOY(result), 8);
}

static int give_vector(uint32_t vector)
{
	int fd = eventfd(0, 0);

	ck_assert_int_eq(CALL(SET_IRQS, fd, 20, ASSIGN, MSIX, vector, 1), 0);
	return fd;
}

static uint64_t interrupts(int fd)
{
	eventfd_t count = 0;

	eventfd_read(fd, &count);
	return count;
}

static uint32_t find_capability(uint8_t id)
{
	uint32_t at = get(CONFIG, 0x34, 1);

	while (at && get(CONFIG, at, 1) != id)
		at = get(CONFIG, at + 1, 1);
	ck_assert_uint_ne(at, 0);
	return at;
}

static void start(void)
{
	struct refusal why;

	signal(SIGPIPE, SIG_IGN);
	ck_assert_ptr_nonnull(mkdtemp(folder));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/pci", folder);
	toy_init(&toy);
	ck_assert_int_eq(pci_server_new(address.sun_path, &toy.device, &host, &server, &why), 0);
	ck_assert_int_eq(pci_server_start(server), 0);
	connect_guest();
}

/* The folder is empty only if the server has removed its socket. */
static void stop(void)
{
	pci_server_free(server);
	ck_assert_int_eq(rmdir(folder), 0);
}

START_TEST(describes_its_regions_and_interrupts)
{
	ck_assert_int_eq(CALL(DEVICE_INFO, -1, 16, 0, 0, 0), 0);
	ck_assert_mem_eq(reply, ((uint32_t[]){ 16, 3, 9, 5 }), 16);
	ck_assert_int_eq(CALL(REGION_INFO, -1, 32, 0, BAR1, 0, 0, 0, 0, 0), 0);
	ck_assert_mem_eq(reply, ((uint32_t[]){ 32, 3, BAR1, 0, 0, 2, 0, 0 }), 32);
	ck_assert_int_eq(CALL(REGION_INFO, -1, 32, 0, 1, 0, 0, 0, 0, 0), 0);
	ck_assert_mem_eq(reply, ((uint32_t[]){ 32, 0, 1, 0, 0, 0, 0, 0 }), 32);
	ck_assert_int_eq(CALL(IRQ_INFO, -1, 16, 0, MSIX, 0), 0);
	ck_assert_uint_eq(reply[3], TOY_VECTORS);
}
END_TEST

START_TEST(config_space_enumerates)
{
	uint32_t msix = find_capability(0x11);

	for (uint32_t at = 0; at < 0x30; at += 4)
		put(CONFIG, at, 4, UINT32_MAX);
	ck_assert_uint_eq(get(CONFIG, 0, 4), TOY_DEVICE << 16 | TOY_VENDOR);
	ck_assert_uint_eq(get(CONFIG, 8, 4), 0x02000007);
	ck_assert_uint_eq(get(CONFIG, 0x2c, 4), 0xbbbbaaaa);
	ck_assert_uint_eq(get(CONFIG, 0x10, 8), 0xffffffffffff000c);
	ck_assert_uint_eq(get(CONFIG, 0x18, 8), 0xfffffffe0000000c);
	ck_assert_uint_eq(get(CONFIG, 0x20, 8), 0);
	ck_assert_uint_eq(get(CONFIG, msix + 2, 2), TOY_VECTORS - 1);
	ck_assert_uint_eq(get(CONFIG, msix + 4, 8), 0x300000002000);
}
END_TEST

START_TEST(vendor_capability_belongs_to_the_function)
{
	uint32_t at = find_capability(9);

	ck_assert_uint_eq(get(CONFIG, at, 4), 0x0c0009);
	put(CONFIG, at + 4, 4, 0x12345600);
	ck_assert_uint_eq(get(CONFIG, at + 8, 4), 0x12345608);
	ck_assert_uint_eq(get(CONFIG, at + 12, 4), 0);
}
END_TEST

START_TEST(posted_writes_arrive_in_order_with_no_reply)
{
	for (uint32_t i = 1; i <= 100; i++)
		post(WRITE, 0x10, (uint32_t[]){ TOY(from), 0, BAR0, 8, i, 7 }, 24, -1);
	ck_assert_uint_eq(get(BAR0, TOY(from), 8), 0x700000064);
	ck_assert_uint_eq(get(BAR1, TOY_BAR1_SIZE - 8, 8), TOY_BAR1_SIZE - 8);
}
END_TEST

static const struct {
	uint16_t command;
	uint32_t size, words[8];
	int error;
	const char *name;
} bad_commands[] = {
	{ 0, 0, { 0 }, ENOTSUP, "vfio-user-command" },
	{ 0xffff, 0, { 0 }, ENOTSUP, "vfio-user-command" },
	{ VERSION, 4, { 1 }, ENOTSUP, "vfio-user-version" },
	{ READ, 12, { 0 }, EINVAL, "bad-vfio-user-message" },
	{ READ, 16, { TOY_BAR0_SIZE - 4, 0, BAR0, 8 }, EINVAL, "bad-pci-access" },
	{ READ, 16, { UINT32_MAX, UINT32_MAX, BAR0, 2 }, EINVAL, "bad-pci-access" },
	{ READ, 16, { 0, 0, BAR0, 16 }, EINVAL, "bad-pci-access" },
	{ READ, 16, { 0, 0, 1, 4 }, EINVAL, "bad-pci-access" },
	{ READ, 16, { 0, 0, CONFIG, 4097 }, EINVAL, "bad-pci-access" },
	{ WRITE, 20, { 0, 0, BAR0, 8 }, EINVAL, "bad-pci-access" },
	{ REGION_INFO, 32, { 32, 0, 9 }, EINVAL, "bad-pci-region" },
	{ IRQ_INFO, 16, { 16, 0, 5 }, EINVAL, "bad-pci-irq" },
	{ SET_IRQS, 20, { 20, ASSIGN, MSIX, TOY_VECTORS, 1 }, EINVAL, "bad-pci-irq" },
	{ SET_IRQS, 20, { 20, ASSIGN, MSIX, 1, UINT32_MAX }, EINVAL, "bad-pci-irq" },
	{ UNMAP, 24, { 24, 0, RAM, 0, 0, 0 }, EINVAL, "bad-dma-unmap" },
	{ MAP, 32, { 32, 3, 0, 0, 0, 0, GiB, 0 }, EINVAL, "guest-memory-not-shared" },
};

START_TEST(bad_command_is_refused_and_harmless)
{
	ck_assert_int_eq(
		call(bad_commands[_i].command, bad_commands[_i].words, bad_commands[_i].size, -1),
		bad_commands[_i].error);
	expect_report(bad_commands[_i].name);
	ck_assert_uint_eq(get(CONFIG, 0, 2), TOY_VENDOR);
}
END_TEST

static const uint32_t bad_sizes[] = { 0, 15, 16 + 16 + 4096 + 1, UINT32_MAX };

START_TEST(bad_size_ends_only_that_connection)
{
	ck_assert(write_all(guest, (uint32_t[]){ READ << 16, bad_sizes[_i], 0, 0 }, 16));
	ck_assert(!read_all(guest, reply, 1));
	expect_report("bad-vfio-user-message");
	connect_guest();
}
END_TEST

START_TEST(dma_moves_exactly_its_bytes_at_any_alignment)
{
	uint8_t *ram = give_ram(), expected[64];
	const size_t target = RAM_SIZE / 2 - 16;

	for (size_t i = 0; i < sizeof(expected); i++)
		ram[i] = i + 1;
	for (size_t shift = 0; shift < 8; shift++) {
		for (size_t length = 0; length < 40; length += 3) {
			memset(ram + target, 0, sizeof(expected));
			memset(expected, 0, sizeof(expected));
			memcpy(expected + shift, ram + 7 - shift, length);
			ck_assert_int_eq(dma(RAM + 7 - shift, RAM + target + shift, length, 0), 0);
			ck_assert_mem_eq(ram + target, expected, sizeof(expected));
		}
	}
}
END_TEST

START_TEST(dma_stays_inside_what_the_guest_gave)
{
	give_ram();
	ck_assert_int_eq(dma(RAM, RAM + RAM_SIZE - 8, 8, 0), 0);
	ck_assert_int_eq(dma(RAM, RAM + RAM_SIZE - 8, 9, 0), -EFAULT);
	ck_assert_int_eq(dma(RAM, RAM + RAM_SIZE - 8, 9, DMA_COMPLETION), -EFAULT);
	ck_assert_int_eq(dma(RAM - 1, RAM, 8, 0), -EFAULT);
	ck_assert_int_eq(dma(UINT64_MAX - 3, RAM, 8, 0), -EFAULT);
	ck_assert_int_eq(map(new_ram(true), 1, 0, 0, RAM_SIZE), 0);
	ck_assert_int_eq(dma(0, RAM, 8, 0), 0);
	ck_assert_int_eq(dma(RAM, 0, 8, 0), -EFAULT);
	ck_assert_int_eq(CALL(UNMAP, -1, 24, 0, 0, 0, 4096, 0), EINVAL);
	ck_assert_int_eq(CALL(UNMAP, -1, 24, 0, 0, 0, RAM_SIZE, 0), 0);
	ck_assert_int_eq(dma(0, RAM, 8, 0), -EFAULT);
	put(CONFIG, 4, 2, 2);
	ck_assert_int_eq(dma(RAM, RAM + 8, 8, 0), -EFAULT);
}
END_TEST

START_TEST(memory_that_could_vanish_is_refused)
{
	int sealed = new_ram(true);

	ck_assert_int_eq(map(new_ram(false), 3, 0, RAM, RAM_SIZE), EINVAL);
	expect_report("guest-memory-not-sealed");
	ck_assert_int_eq(map(sealed, 3, 4096, RAM, RAM_SIZE), EINVAL);
	ck_assert_int_eq(map(sealed, 3, 0, RAM, RAM_SIZE), 0);
	ck_assert_int_eq(map(sealed, 3, 0, RAM + RAM_SIZE - 4096, 4096), EEXIST);
	ck_assert_int_eq(fallocate(sealed, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, RAM_SIZE),
			 0);
	put(CONFIG, 4, 2, 6);
	ck_assert_int_eq(dma(RAM, RAM + 8192, 8192, 0), 0);
}
END_TEST

START_TEST(completion_lands_after_data_and_before_its_interrupt)
{
	uint8_t *ram = give_ram();
	int vector = give_vector(0);

	ram[0] = 1;
	ram[1] = 2;
	ck_assert_int_eq(dma(RAM, RAM + 64, 1, DMA_COMPLETION), 0);
	ck_assert_int_eq(dma(RAM + 1, RAM + 64, 1, 0), 0);
	ck_assert_uint_eq(ram[64], 2);
	put(BAR0, TOY(raise), 8, 0);
	ck_assert_uint_eq(interrupts(vector), 1);
	ck_assert_uint_eq(ram[64], 1);
}
END_TEST

START_TEST(vectors_are_assigned_replaced_and_dropped)
{
	int old = give_vector(2), current = give_vector(2), other = give_vector(3), ends[2];

	give_ram();
	put(BAR0, TOY(raise), 8, 2);
	put(BAR0, TOY(raise), 8, 0);
	put(BAR0, TOY(raise), 8, 1000000);
	ck_assert_uint_eq(interrupts(old) + interrupts(other), 0);
	ck_assert_uint_eq(interrupts(current), 1);
	/* A counter this full would block a writer that waits. */
	eventfd_write(current, UINT64_MAX - 1);
	put(BAR0, TOY(raise), 8, 2);
	ck_assert_int_eq(CALL(SET_IRQS, -1, 20, DISABLE, MSIX, 0, 0), 0);
	put(BAR0, TOY(raise), 8, 3);
	ck_assert_uint_eq(interrupts(other), 0);
	ck_assert_int_eq(pipe(ends), 0);
	ck_assert_int_eq(CALL(SET_IRQS, ends[1], 20, ASSIGN, MSIX, 0, 1), EINVAL);
}
END_TEST

START_TEST(both_resets_stop_dma_and_keep_the_memory)
{
	give_ram();
	ck_assert_int_eq(call(RESET, "", 0, -1), 0);
	ck_assert_uint_eq(get(BAR0, TOY(resets), 8), 1);
	ck_assert_int_eq(dma(RAM, RAM + 8, 8, 0), -EFAULT);
	put(CONFIG, 4, 2, 6);
	ck_assert_int_eq(dma(RAM, RAM + 8, 8, 0), 0);
	put(CONFIG, find_capability(0x10) + 8, 2, 0x8000);
	ck_assert_uint_eq(get(BAR0, TOY(resets), 8), 2);
	ck_assert_uint_eq(get(CONFIG, 4, 2), 0);
}
END_TEST

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	ck_assert_ptr_nonnull(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

START_TEST(killed_guest_leaves_nothing_to_the_next)
{
	int before = count_descriptors();

	give_ram();
	close(give_vector(1));
	ck_assert(write_all(guest, "half", 4));
	close(guest);
	connect_guest();
	ck_assert_int_eq(count_descriptors(), before);
	ck_assert_uint_eq(get(BAR0, TOY(resets), 8), 1);
	put(CONFIG, 4, 2, 6);
	ck_assert_int_eq(dma(RAM, RAM + 8, 8, 0), -EFAULT);
}
END_TEST

/* It asks for more than the socket holds. The fixture then shows that the server can stop. */
START_TEST(guest_that_reads_nothing_holds_no_lock)
{
	const uint32_t request[] = { READ << 16, 32, 0, 0, 0, 0, CONFIG, 4096 };
	const struct timeval patience = { .tv_usec = 100000 };

	setsockopt(guest, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	while (write_all(guest, request, sizeof(request)))
		;
	ck_assert_int_eq(errno, EAGAIN);
	expect_report(NULL);
}
END_TEST

START_TEST(second_guest_is_turned_away)
{
	ck_assert(!read_all(dial(), reply, 1));
	expect_report("pci-socket-busy");
	ck_assert_uint_eq(get(BAR0, TOY(resets), 8), 0);
}
END_TEST

START_TEST(socket_is_private_and_replaces_only_a_dead_one)
{
	struct sockaddr_un other = address;
	struct pci_server *second;
	struct refusal why;
	struct stat st;
	int dead = socket(AF_UNIX, SOCK_STREAM, 0);

	ck_assert_int_eq(pci_server_new(address.sun_path, &toy.device, &host, &second, &why),
			 -EADDRINUSE);
	snprintf(other.sun_path, sizeof(other.sun_path), "%s/other", folder);
	close(creat(other.sun_path, 0600));
	ck_assert_int_eq(pci_server_new(other.sun_path, &toy.device, &host, &second, &why),
			 -EADDRINUSE);
	ck_assert_int_eq(unlink(other.sun_path), 0);
	ck_assert_int_eq(bind(dead, &other, sizeof(other)), 0);
	close(dead);
	umask(0);
	ck_assert_int_eq(pci_server_new(other.sun_path, &toy.device, &host, &second, &why), 0);
	ck_assert_int_eq(stat(other.sun_path, &st), 0);
	ck_assert_uint_eq(st.st_mode & 0777, 0600);
	pci_server_free(second);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("pci");
	TCase *cases[] = {
		ADD_TEST(suite, describes_its_regions_and_interrupts),
		ADD_TEST(suite, config_space_enumerates),
		ADD_TEST(suite, vendor_capability_belongs_to_the_function),
		ADD_TEST(suite, posted_writes_arrive_in_order_with_no_reply),
		ADD_ROWS(suite, bad_command_is_refused_and_harmless, bad_commands),
		ADD_ROWS(suite, bad_size_ends_only_that_connection, bad_sizes),
		ADD_TEST(suite, dma_moves_exactly_its_bytes_at_any_alignment),
		ADD_TEST(suite, dma_stays_inside_what_the_guest_gave),
		ADD_TEST(suite, memory_that_could_vanish_is_refused),
		ADD_TEST(suite, completion_lands_after_data_and_before_its_interrupt),
		ADD_TEST(suite, vectors_are_assigned_replaced_and_dropped),
		ADD_TEST(suite, both_resets_stop_dma_and_keep_the_memory),
		ADD_TEST(suite, killed_guest_leaves_nothing_to_the_next),
		ADD_TEST(suite, guest_that_reads_nothing_holds_no_lock),
		ADD_TEST(suite, second_guest_is_turned_away),
		ADD_TEST(suite, socket_is_private_and_replaces_only_a_dead_one),
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		tcase_add_checked_fixture(cases[i], start, stop);
	return suite;
}
