/*
 * The most bandwidth that two daemons can have on this machine, if each has one CPU and does only
 * what it must. The sender reads 64 KiB from a program that polls for completions, makes packets
 * with a CRC each, and sends them as few datagrams. The receiver checks the CRCs, writes the
 * payloads to a process, and acknowledges each half of the window. Neither ever sleeps. Prints a
 * name and bytes a second.
 */
#include <arpa/inet.h>
#include <isa-l/crc.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tools/bench/floor.h"

#define MTU 1024
#define MESSAGE (64 * KiB)
/* A whole message with its headers would not fit one. */
#define DATAGRAM_PACKETS 32
/* Twice as many fit the socket buffer that Linux lets any user have. */
#define DATAGRAMS_PER_ACK 4

static struct packet {
	uint8_t bth[12], payload[MTU];
	uint32_t crc;
} packets[DATAGRAM_PACKETS];

static _Alignas(4096) uint8_t application[MESSAGE], bounce[MESSAGE];

static uint32_t crc_of(const struct packet *packet)
{
	return crc32_gzip_refl(0, packet->bth, offsetof(struct packet, crc));
}

static void await_datagram(int fd, void *data, ssize_t size)
{
	while (recv(fd, data, size, MSG_DONTWAIT) != size)
		;
}

/* The ICRC covers the IPv4 ID, which can be foreseen only if the socket is not connected. */
static _Noreturn void send_messages(int fd, const struct sockaddr_in *peer, pid_t from)
{
	struct iovec local = { bounce, MESSAGE }, remote = { application, MESSAGE };

	for (uint64_t sent = 0;; sent++) {
		const uint8_t *payload = bounce + sent * DATAGRAM_PACKETS * MTU % MESSAGE;

		if (payload == bounce && process_vm_readv(from, &local, 1, &remote, 1, 0) < 0)
			floor_fail("process_vm_readv");
		for (int i = 0; i < DATAGRAM_PACKETS; i++, payload += MTU) {
			memcpy(packets[i].payload, payload, MTU);
			packets[i].crc = crc_of(&packets[i]);
		}
		if (sent >= 2 * DATAGRAMS_PER_ACK && sent % DATAGRAMS_PER_ACK == 0)
			await_datagram(fd, &(uint8_t){ 0 }, 1);
		if (sendto(fd, packets, sizeof(packets), 0, peer, sizeof(*peer)) < 0)
			floor_fail("sendto");
	}
}

static void receive_datagram(int fd, pid_t to)
{
	struct iovec local[DATAGRAM_PACKETS], remote = { application, sizeof(application) };

	await_datagram(fd, packets, sizeof(packets));
	for (int i = 0; i < DATAGRAM_PACKETS; i++) {
		if (packets[i].crc != crc_of(&packets[i]))
			floor_fail("a wrong CRC");
		local[i] = (struct iovec){ packets[i].payload, MTU };
	}
	if (process_vm_writev(to, local, DATAGRAM_PACKETS, &remote, 1, 0) < 0)
		floor_fail("process_vm_writev");
}

static struct sockaddr_in bind_loopback(int fd)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(address);

	if (bind(fd, (struct sockaddr *)&address, length) ||
	    getsockname(fd, (struct sockaddr *)&address, &length))
		floor_fail("bind");
	return address;
}

int main(void)
{
	int sender = socket(AF_INET, SOCK_DGRAM, 0), receiver = socket(AF_INET, SOCK_DGRAM, 0);
	struct sockaddr_in sender_address = bind_loopback(sender);
	struct sockaddr_in receiver_address = bind_loopback(receiver);
	uint64_t start, elapsed, received = 0;
	pid_t to;

	if (connect(receiver, (struct sockaddr *)&sender_address, sizeof(sender_address)) ||
	    setsockopt(receiver, SOL_SOCKET, SO_RCVBUF, &(int){ MiB }, sizeof(int)) ||
	    setsockopt(receiver, SOL_UDP, UDP_GRO, &(int){ 1 }, sizeof(int)) ||
	    setsockopt(sender, SOL_UDP, UDP_SEGMENT, &(int){ sizeof(*packets) }, sizeof(int)))
		floor_fail("UDP on loopback");
	memset(application, 1, sizeof(application));
	if (!floor_fork()) {
		/* Under the preload, perftest gives up its CPU at every empty poll. */
		pid_t from = floor_start_holder(sched_yield);

		floor_take_cpu(0);
		send_messages(sender, &receiver_address, from);
	}
	floor_take_cpu(1);
	to = floor_start_holder(pause);
	start = monotonic_now();
	do {
		receive_datagram(receiver, to);
		if (++received % DATAGRAMS_PER_ACK == 0 && send(receiver, "", 1, 0) < 0)
			floor_fail("send");
		elapsed = monotonic_now() - start;
	} while (elapsed < SEC / 2);
	printf("udp_bw %.0f\n", (double)received * DATAGRAM_PACKETS * MTU * SEC / (double)elapsed);
	return 0;
}
