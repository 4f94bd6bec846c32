/*
 * Fuzzes vfio-user messages, and through them config space, BARs and DMA. Each record of the input
 * is a command, a kind of descriptor, a length and that much payload.
 */
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pci/server.h"
#include "tests/pci/function.h"

#define RAM_SIZE (64 * KiB)
/* So few that they and their replies fit the socket, with nobody reading. */
#define MAX_RECORDS 24
/* In place of a command: the payload goes into the stream with no header. */
#define RAW 0xff

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool locked;

static void lock(struct pci_host *host)
{
	assert(!locked);
	locked = true;
}

static void unlock(struct pci_host *host, bool written)
{
	assert(locked);
	locked = false;
}

static void report(struct pci_host *host, const struct refusal *why)
{
	assert(locked && why->name && why->text[0]);
}

static void post(int guest, uint8_t command, const void *payload, size_t size, int fd)
{
	struct vfio_user_header header = { .command = command, .size = sizeof(header) + size };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct iovec parts[] = { { &header, command == RAW ? 0 : sizeof(header) },
				 { (void *)payload, size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	struct cmsghdr *rights = (struct cmsghdr *)control;

	if (fd >= 0) {
		*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(guest, &message, MSG_DONTWAIT);
}

/* Gets the fuzzer past what every guest does first. */
static void boot(int guest, int ram)
{
	const struct vfio_user_dma_map map = { sizeof(map), VFIO_DMA_MAP_FLAG_WRITE, 0, 0,
					       RAM_SIZE };
	const uint32_t master[] = { PCI_COMMAND, 0, VFIO_PCI_CONFIG_REGION_INDEX, 4,
				    PCI_COMMAND_MASTER };

	post(guest, VFIO_USER_VERSION, &(uint32_t){ 0 }, sizeof(uint32_t), -1);
	post(guest, VFIO_USER_DMA_MAP, &map, sizeof(map), ram);
	post(guest, VFIO_USER_REGION_WRITE, master, sizeof(master), -1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct toy toy;
	struct pci_host host = { lock, unlock, report };
	int ram = memfd_create("ram", MFD_ALLOW_SEALING), ends[2];
	int fds[] = { -1, ram, eventfd(0, 0), memfd_create("unsealed", 0) };
	bool failed = ftruncate(ram, RAM_SIZE) || fcntl(ram, F_ADD_SEALS, F_SEAL_SHRINK) ||
		      socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);

	assert(!failed);
	signal(SIGPIPE, SIG_IGN);
	toy_init(&toy);
	boot(ends[0], ram);
	for (int i = 0; i < MAX_RECORDS && size >= 3; i++) {
		size_t length = MIN(data[2], size - 3);

		post(ends[0], data[0], data + 3, length, fds[data[1] % ARRAY_SIZE(fds)]);
		data += 3 + length;
		size -= 3 + length;
	}
	shutdown(ends[0], SHUT_WR);
	pci_serve(ends[1], &toy.device, &host);
	assert(!locked && !toy.device.memory.region_count && toy.registers.resets);
	for (size_t i = 1; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
