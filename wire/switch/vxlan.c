#include "wire/switch/vxlan.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/udp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "util/log.h"
#include "wire/socket.h"
#include "wire/switch/forward.h"
#include "wire/switch/queue.h"

#define FLAG_VNI_VALID 0x08
#define VNI_OFFSET 4
#define VNI_SIZE 3

static const uint8_t own_header[VXLAN_HEADER_SIZE] = {
	FLAG_VNI_VALID,
	[VNI_OFFSET] = VXLAN_VNI >> 16,
	VXLAN_VNI >> 8 & 0xff,
	VXLAN_VNI & 0xff,
};

enum drop {
	DROP_STRANGER,
	DROP_MALFORMED,
	DROP_VNI,
	DROP_KINDS
};

struct vxlan {
	struct vxlan_config config;
	struct ethernet_switch *sw;
	int fd, stop_fd;
	uint32_t window;
	pthread_t thread;
	/* When each peer's socket was first seen to hold a window or more; 0 if it does not. */
	_Atomic uint64_t full_since[VXLAN_MAX_PEERS];

	/* The thread's own. */
	uint64_t drops[DROP_KINDS];
	uint32_t overflows_logged;
	uint8_t data[64 * KiB];
};

/* With more than one frame, the kernel cuts the datagram into one for each. */
static int send_datagram(struct vxlan *vxlan, const struct udp_endpoint *peer,
			 const struct iovec *frames, size_t count)
{
	_Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(uint16_t))] = { 0 };
	uint16_t segment = VXLAN_HEADER_SIZE + frames->iov_len;
	struct iovec pieces[2 * GSO_MAX_SEGMENTS];
	struct sockaddr_storage name;
	struct msghdr message = {
		.msg_name = &name,
		.msg_namelen = gid_to_sockaddr(&peer->addr, peer->port, &name),
		.msg_iov = pieces,
		.msg_iovlen = 2 * count,
		.msg_control = control,
	};

	for (size_t i = 0; i < count; i++) {
		pieces[2 * i] = (struct iovec){ (void *)own_header, sizeof(own_header) };
		pieces[2 * i + 1] = frames[i];
	}
	if (count > 1)
		socket_add_control(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment));
	return sendmsg(vxlan->fd, &message, 0) < 0 ? -errno : 0;
}

/* How many frames can share a datagram: all are of one size, but the last may be shorter. */
static unsigned int count_segments(const struct iovec *frames, unsigned int count)
{
	size_t first = frames->iov_len;
	unsigned int segments = 1;

	count = MIN(count, MIN(GSO_MAX_SEGMENTS, GSO_MAX_BYTES / (VXLAN_HEADER_SIZE + first)));
	while (segments < count && frames[segments - 1].iov_len == first &&
	       frames[segments].iov_len <= first)
		segments++;
	return segments;
}

int vxlan_send(struct vxlan *vxlan, unsigned int peer, const struct iovec *frames,
	       unsigned int count)
{
	const struct udp_endpoint *to = &vxlan->config.peers[peer];
	bool gso = true;

	while (count) {
		unsigned int segments = gso ? count_segments(frames, count) : 1;
		int err = send_datagram(vxlan, to, frames, segments);

		if (err && segments == 1)
			return err;
		/* GSO cannot fragment, and older kernels need checksum offload for it. */
		if (err) {
			gso = false;
			continue;
		}
		frames += segments;
		count -= segments;
	}
	return 0;
}

/* The log gets the first drop of a kind, the second, the fourth and so on. */
static void drop(struct vxlan *vxlan, enum drop kind, const struct udp_endpoint *source)
{
	uint64_t count = ++vxlan->drops[kind];
	char reason[80] = "it is not from a peer that --vxlan names";

	if (!is_pow2(count))
		return;
	if (kind == DROP_MALFORMED)
		strcpy(reason, "it is not a VXLAN header and an Ethernet frame");
	if (kind == DROP_VNI)
		snprintf(reason, sizeof(reason), "its VNI is not %u", VXLAN_VNI);
	log_line("vxlan: dropped a datagram from %s: %s (%" PRIu64 " so far)",
		 udp_endpoint_format(source).text, reason, count);
}

/*
 * Linux puts entropy in the source port. On loopback, though, every local user can send from every
 * address, and only the port shows that the sender holds the peer's socket. Returns -1 for others.
 */
static int find_peer(const struct vxlan_config *config, const struct udp_endpoint *source)
{
	int found = -1;

	for (int i = 0; i < (int)config->peer_count; i++) {
		if (!gid_equal(&config->peers[i].addr, &source->addr))
			continue;
		if (config->peers[i].port == source->port)
			return i;
		if (!gid_is_loopback(&source->addr))
			found = i;
	}
	return found;
}

static bool check_datagram(struct vxlan *vxlan, const struct udp_endpoint *source,
			   const uint8_t *data, size_t size)
{
	if (size < VXLAN_HEADER_SIZE + ETH_HLEN || size > VXLAN_HEADER_SIZE + MAX_FRAME ||
	    !(data[0] & FLAG_VNI_VALID)) {
		drop(vxlan, DROP_MALFORMED, source);
		return false;
	}
	if (memcmp(data + VNI_OFFSET, own_header + VNI_OFFSET, VNI_SIZE) != 0) {
		drop(vxlan, DROP_VNI, source);
		return false;
	}
	return true;
}

static bool same_macs(const struct iovec *a, const struct iovec *b)
{
	return !memcmp(a->iov_base, b->iov_base, offsetof(struct ether_header, ether_type));
}

void vxlan_receive(struct vxlan *vxlan, const struct udp_endpoint *source, const uint8_t *data,
		   size_t size, size_t segment)
{
	int peer = find_peer(&vxlan->config, source);
	struct iovec frames[GSO_MAX_SEGMENTS];
	unsigned int count = 0;

	if (peer < 0) {
		drop(vxlan, DROP_STRANGER, source);
		return;
	}
	for (size_t at = 0; at < size; at += segment) {
		size_t length = MIN(segment, size - at);
		struct iovec frame;

		if (!check_datagram(vxlan, source, data + at, length))
			continue;
		frame = (struct iovec){ (void *)(data + at + VXLAN_HEADER_SIZE),
					length - VXLAN_HEADER_SIZE };
		if (count == GSO_MAX_SEGMENTS || (count && !same_macs(frames, &frame))) {
			switch_send_frames(vxlan->sw, SWITCH_FIRST_PEER + peer, frames, count);
			count = 0;
		}
		frames[count++] = frame;
	}
	if (count)
		switch_send_frames(vxlan->sw, SWITCH_FIRST_PEER + peer, frames, count);
}

static void log_overflows(struct vxlan *vxlan, uint32_t total)
{
	if (total / 2 < vxlan->overflows_logged)
		return;
	vxlan->overflows_logged = total;
	log_line(
		"vxlan: the socket's receive buffer was full (%u datagrams so far); raise net.core.rmem_max",
		total);
}

static void read_socket(struct vxlan *vxlan)
{
	_Alignas(struct cmsghdr) uint8_t control[2 * CMSG_SPACE(sizeof(uint32_t))];
	struct sockaddr_storage name;
	struct msghdr message = {
		.msg_name = &name,
		.msg_namelen = sizeof(name),
		.msg_iov = &(struct iovec){ vxlan->data, sizeof(vxlan->data) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(vxlan->fd, &message, 0);
	struct udp_endpoint source;
	size_t segment = size;

	if (size < 0)
		return;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		uint32_t value;

		memcpy(&value, CMSG_DATA(c), sizeof(value));
		if (c->cmsg_level == SOL_UDP && c->cmsg_type == UDP_GRO)
			segment = value;
		else if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SO_RXQ_OVFL)
			log_overflows(vxlan, value);
	}
	gid_from_sockaddr((struct sockaddr *)&name, &source.addr, &source.port);
	vxlan_receive(vxlan, &source, vxlan->data, size, segment);
}

static void *serve(void *arg)
{
	struct vxlan *vxlan = arg;
	struct pollfd fds[] = { { .fd = vxlan->fd, .events = POLLIN },
				{ .fd = vxlan->stop_fd, .events = POLLIN } };

	prctl(PR_SET_NAME, "vxlan");
	while (!fds[1].revents)
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[0].revents)
			read_socket(vxlan);
	return NULL;
}

static int bind_socket(struct vxlan *vxlan, struct refusal *why)
{
	const struct udp_endpoint *local = &vxlan->config.local;

	vxlan->fd = socket_open_tunnel(local);
	if (vxlan->fd == -EADDRINUSE)
		return refuse(
			why, "udp-port-in-use", EADDRINUSE,
			"--vxlan: %s is in use, by another daemon or by a vxlan device; choose another address or port",
			udp_endpoint_format(local).text);
	if (vxlan->fd == -EADDRNOTAVAIL)
		return refuse(
			why, "address-not-local", EADDRNOTAVAIL,
			"--vxlan: %s is on no interface of this host; the local address comes first, and `ip address` lists them",
			gid_format(&local->addr).text);
	if (vxlan->fd < 0)
		return refuse(why, "cannot-bind", -vxlan->fd, "--vxlan: cannot bind %s: %s",
			      udp_endpoint_format(local).text, strerror(-vxlan->fd));
	vxlan->window = socket_window(vxlan->fd, &local->addr);
	return 0;
}

static int start_thread(struct vxlan *vxlan, struct refusal *why)
{
	int err;

	vxlan->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (vxlan->stop_fd < 0)
		return refuse(why, "daemon-resources", errno, "cannot make an eventfd: %m");
	err = pthread_create(&vxlan->thread, NULL, serve, vxlan);
	if (!err)
		return 0;
	close(vxlan->stop_fd);
	return refuse(why, "daemon-resources", err, "cannot start a thread: %s", strerror(err));
}

int vxlan_open(const struct vxlan_config *config, struct ethernet_switch *sw, struct vxlan **out,
	       struct refusal *why)
{
	struct vxlan *vxlan = xzalloc(sizeof(*vxlan));
	int err;

	vxlan->config = *config;
	vxlan->sw = sw;
	err = bind_socket(vxlan, why);
	if (err)
		goto free_vxlan;
	err = start_thread(vxlan, why);
	if (err)
		goto close_socket;
	*out = vxlan;
	return 0;

close_socket:
	close(vxlan->fd);
free_vxlan:
	free(vxlan);
	return err;
}

void vxlan_close(struct vxlan *vxlan)
{
	if (!vxlan)
		return;
	eventfd_write(vxlan->stop_fd, 1);
	pthread_join(vxlan->thread, NULL);
	close(vxlan->stop_fd);
	close(vxlan->fd);
	free(vxlan);
}

uint32_t vxlan_window(const struct vxlan *vxlan)
{
	return vxlan->window;
}

struct link_backlog vxlan_backlog(struct vxlan *vxlan, unsigned int peer, int diag_fd, uint64_t now)
{
	struct link_backlog backlog =
		socket_backlog(diag_fd, &vxlan->config.local, &vxlan->config.peers[peer]);
	_Atomic uint64_t *since = &vxlan->full_since[peer];

	if (backlog.cost + link_cost(MAX_PAYLOAD) <= vxlan->window) {
		*since = 0;
		return backlog;
	}
	if (!*since)
		*since = now;
	if (now > *since + STALL_TIME)
		backlog.cost = 0;
	return backlog;
}
