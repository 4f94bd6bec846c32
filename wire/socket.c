#include "wire/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* What a 1500-byte Ethernet link gives. */
#define LOOPBACK_MTU 1024
/* Linux's default, and on many hosts nearly the most that a user can get. */
#define SMALL_BUFFER 212992
/* What a net.core.rmem_max of 4 MiB allows. */
#define SOCKET_WINDOW_MAX (3 * MiB)
#define ADDRESS_TRIES 32
/* IFF_LOWER_UP, which net/if.h lacks. Unlike IFF_RUNNING, it changes at once. */
#define INTERFACE_HAS_CARRIER 0x10000

struct socket_option {
	int level, name, value;
};

static const struct socket_option common_options[] = {
	{ SOL_SOCKET, SO_RXQ_OVFL, 1 },
	{ SOL_SOCKET, SO_SNDBUF, INT_MAX },
	{ SOL_UDP, UDP_GRO, 1 },
};

/* With DF, an unconnected socket numbers the packets of each send from 0: the ICRC needs that. */
static const struct socket_option ipv4_options[] = {
	{ SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO },
	{ SOL_IP, IP_RECVTOS, 1 },
	{ SOL_IP, IP_RECVTTL, 1 },
	{ SOL_IP, IP_MULTICAST_ALL, 0 },
};

static const struct socket_option ipv6_options[] = {
	{ SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO },
	{ SOL_IPV6, IPV6_FLOWINFO, 1 },
	{ SOL_IPV6, IPV6_RECVHOPLIMIT, 1 },
	{ SOL_IPV6, IPV6_AUTOFLOWLABEL, 0 },
	{ SOL_IPV6, IPV6_MULTICAST_ALL, 0 },
	{ SOL_UDP, UDP_NO_CHECK6_RX, 1 }, /* RoCE senders leave the checksum 0 */
};

static int set_options(int fd, const struct socket_option *options, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof(int)))
			return -1;
	return 0;
}

static int set_interface(int fd, bool ipv4, unsigned int ifindex)
{
	struct ip_mreqn request = { .imr_ifindex = (int)ifindex };

	if (ipv4)
		return setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &request, sizeof(request));
	return setsockopt(fd, SOL_IPV6, IPV6_MULTICAST_IF, &ifindex, sizeof(ifindex));
}

static int close_and_fail(int fd)
{
	int err = errno;

	close(fd);
	return -err;
}

/* Only a group's address is shared, so nobody else can send from a NIC's address and port. */
static int bound_socket(const struct link_config *config, const struct gid *addr,
			unsigned int ifindex)
{
	const struct socket_option own_options[] = {
		{ SOL_SOCKET, SO_REUSEADDR, gid_is_multicast(addr) },
		/* The kernel doubles what it is asked for. */
		{ SOL_SOCKET, SO_RCVBUF, (int)(config->socket_buffer / 2) ?: INT_MAX },
	};
	struct sockaddr_storage name;
	socklen_t length = gid_to_sockaddr(addr, config->udp_port, &name);
	int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool ipv4 = gid_is_ipv4(addr);

	if (fd < 0)
		return -errno;
	/* For a group of link-local scope. */
	if (!ipv4)
		((struct sockaddr_in6 *)&name)->sin6_scope_id = ifindex;
	if (set_options(fd, own_options, ARRAY_SIZE(own_options)) ||
	    set_options(fd, common_options, ARRAY_SIZE(common_options)) ||
	    (ipv4 ? set_options(fd, ipv4_options, ARRAY_SIZE(ipv4_options)) :
		    set_options(fd, ipv6_options, ARRAY_SIZE(ipv6_options))) ||
	    set_interface(fd, ipv4, ifindex) || bind(fd, (struct sockaddr *)&name, length))
		return close_and_fail(fd);
	return fd;
}

int socket_open_group(const struct link_config *config, const struct link_info *info,
		      const struct gid *group)
{
	struct group_req request = { .gr_interface = info->ifindex };
	int fd = bound_socket(config, group, info->ifindex);

	gid_to_sockaddr(group, 0, &request.gr_group);
	if (fd >= 0 && setsockopt(fd, gid_is_ipv4(group) ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP,
				  &request, sizeof(request)))
		return close_and_fail(fd);
	return fd;
}

int socket_open_tunnel(const struct udp_endpoint *local)
{
	bool ipv4 = gid_is_ipv4(&local->addr);
	const struct socket_option own_options[] = {
		{ SOL_SOCKET, SO_RCVBUF, INT_MAX },
		{ SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT },
		{ SOL_UDP, UDP_NO_CHECK6_RX, !ipv4 },
	};
	struct sockaddr_storage name;
	socklen_t length = gid_to_sockaddr(&local->addr, local->port, &name);
	int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (set_options(fd, own_options, ARRAY_SIZE(own_options)) ||
	    set_options(fd, common_options, ARRAY_SIZE(common_options)) ||
	    bind(fd, (struct sockaddr *)&name, length))
		return close_and_fail(fd);
	return fd;
}

/*
 * Random, so that a new NIC does not get the packets meant for one that has just gone, and outside
 * 127.0/16, which is left to the addresses that people choose.
 */
static struct gid random_address(void)
{
	uint64_t seed = monotonic_now() ^ (uint64_t)getpid() << 40, bits = random_next(&seed);

	return gid_from_ipv4((uint8_t[]){ IN_LOOPBACKNET, 1 + (bits >> 32) % 254, bits >> 24,
					  1 + (bits & 0xffffff) % 254 });
}

static bool carries(const struct ifaddrs *entry, const struct gid *addr)
{
	struct gid own;

	if (!entry->ifa_addr || !gid_from_sockaddr(entry->ifa_addr, &own, NULL))
		return false;
	if (gid_is_ipv4(addr) && gid_is_loopback(addr))
		return gid_is_ipv4(&own) && gid_is_loopback(&own);
	return gid_equal(&own, addr);
}

static int list_interfaces(struct ifaddrs **list, struct refusal *why)
{
	if (!getifaddrs(list))
		return 0;
	return refuse(why, "cannot-list-interfaces", errno,
		      "cannot list the network interfaces: %m");
}

/* An IPv4 address may have a label, as in eth0:1. */
static bool is_of_interface(const struct ifaddrs *entry, const char *name)
{
	size_t length = strcspn(entry->ifa_name, ":");

	return strlen(name) == length && !strncmp(entry->ifa_name, name, length);
}

/* The interface's first routable address of that family, or all zeros. */
static struct gid first_address(const struct ifaddrs *list, const char *name, bool ipv4)
{
	struct gid addr;

	for (; list; list = list->ifa_next)
		if (is_of_interface(list, name) && list->ifa_addr &&
		    gid_from_sockaddr(list->ifa_addr, &addr, NULL) && gid_is_ipv4(&addr) == ipv4 &&
		    !gid_is_link_local(&addr))
			return addr;
	return (struct gid){};
}

static int find_address(const char *name, struct gid *addr, struct refusal *why)
{
	struct ifaddrs *list;

	if (!if_nametoindex(name))
		return refuse(
			why, "no-such-interface", ENODEV,
			"addr=%s is neither an IP address nor an interface; `ip address` lists both",
			name);
	if (list_interfaces(&list, why))
		return -why->code;
	*addr = first_address(list, name, true);
	if (gid_is_zero(addr))
		*addr = first_address(list, name, false);
	freeifaddrs(list);
	if (!gid_is_zero(addr))
		return 0;
	return refuse(why, "interface-without-address", EADDRNOTAVAIL,
		      "addr=%s: the interface has no IPv4 address, and no routable IPv6 one", name);
}

static int find_interface(const struct gid *addr, char name[IF_NAMESIZE], struct refusal *why)
{
	struct ifaddrs *list, *entry;
	bool found;

	if (list_interfaces(&list, why))
		return -why->code;
	for (entry = list; entry && !carries(entry, addr);)
		entry = entry->ifa_next;
	found = entry;
	if (found)
		snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(entry->ifa_name, ":"),
			 entry->ifa_name);
	freeifaddrs(list);
	if (found)
		return 0;
	if (gid_is_loopback(addr))
		return refuse(why, "loopback-down", EADDRNOTAVAIL,
			      "the loopback interface is down; run `ip link set lo up`");
	return refuse(why, "address-not-local", EADDRNOTAVAIL,
		      "addr=%s is on no interface of this host; `ip address` lists those that are",
		      gid_format(addr).text);
}

static int bind_address(const struct link_config *config, struct link_info *info,
			struct refusal *why)
{
	bool any = gid_is_zero(&config->addr) && !config->interface[0];
	int fd = bound_socket(config, &info->addr, info->ifindex);

	for (int tries = 1; any && fd == -EADDRINUSE && tries < ADDRESS_TRIES; tries++) {
		info->addr = random_address();
		fd = bound_socket(config, &info->addr, info->ifindex);
	}
	if (fd == -EADDRINUSE)
		return refuse(why, "udp-port-in-use", EADDRINUSE,
			      "UDP port %u of %s is in use, by %s; choose another with %sudp_port=",
			      config->udp_port,
			      any ? "every address" : gid_format(&info->addr).text,
			      any ? "Soft-RoCE perhaps" : "another NIC or by Soft-RoCE",
			      any ? "" : "addr= or ");
	if (fd < 0)
		return refuse(why, "cannot-bind", -fd, "cannot bind UDP port %u of %s: %s",
			      config->udp_port, gid_format(&info->addr).text, strerror(-fd));
	return fd;
}

static int choose_mtu(int fd, const struct link_config *config, struct ifreq *interface,
		      struct link_info *info, struct refusal *why)
{
	const uint32_t overhead = ROCE_OVERHEAD;
	uint32_t least = config->mtu ?: MIN_MTU, room;

	if (ioctl(fd, SIOCGIFMTU, interface))
		return refuse(why, "cannot-read-mtu", errno, "cannot read the MTU of %s: %m",
			      interface->ifr_name);
	room = interface->ifr_mtu;
	if (room < least + overhead)
		return refuse(why, "interface-mtu-too-small", EINVAL,
			      "mtu=%u needs an interface MTU of at least %u, and that of %s is %u",
			      least, least + overhead, interface->ifr_name, room);
	room = MIN(room - overhead, gid_is_loopback(&info->addr) ? LOOPBACK_MTU : MAX_PAYLOAD);
	info->mtu = config->mtu ?: 1U << ilog2(room);
	return 0;
}

/*
 * A socket holds a window of the peer's requests, and one of the responses to ours. The kernel is
 * slow to give back the last quarter of a buffer. A peer on this host was granted what we were.
 */
uint32_t socket_window(int fd, const struct gid *addr)
{
	uint32_t granted = SMALL_BUFFER;

	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &(socklen_t){ sizeof(granted) });
	if (!gid_is_loopback(addr))
		granted = MIN(granted, SMALL_BUFFER);
	return MAX(MIN(granted / 8 * 3, SOCKET_WINDOW_MAX), link_cost(MAX_PAYLOAD));
}

/* The kernel charges a socket for a power-of-two allocation, and for its own bookkeeping. */
uint32_t link_cost(uint32_t length)
{
	return roundup_pow2(length + 512) + 512;
}

int socket_open(const struct link_config *config, struct link_info *info, struct refusal *why)
{
	struct ifreq interface = { 0 };
	int fd, err;

	info->addr = gid_is_zero(&config->addr) ? random_address() : config->addr;
	if (config->interface[0] && find_address(config->interface, &info->addr, why))
		return -why->code;
	if (gid_is_link_local(&info->addr))
		return refuse(why, "address-link-local", EINVAL,
			      "addr=%s is link-local; give a routable address",
			      gid_format(&info->addr).text);
	err = find_interface(&info->addr, interface.ifr_name, why);
	if (err)
		return err;
	if (config->interface[0])
		memcpy(interface.ifr_name, config->interface, IF_NAMESIZE);
	memcpy(info->interface, interface.ifr_name, IF_NAMESIZE);
	info->ifindex = if_nametoindex(interface.ifr_name);
	fd = bind_address(config, info, why);
	if (fd < 0)
		return fd;
	err = choose_mtu(fd, config, &interface, info, why);
	if (err) {
		close(fd);
		return err;
	}
	gid_to_mac(&info->addr, info->mac);
	info->link_local = gid_from_mac(info->mac);
	info->window = socket_window(fd, &info->addr);
	return fd;
}

int socket_read_interface(const struct link_config *config, const struct link_info *info,
			  struct interface_state *state, struct refusal *why)
{
	struct ifaddrs *list;

	if (list_interfaces(&list, why))
		return -why->code;
	*state = (struct interface_state){ .ifindex = if_nametoindex(info->interface) };
	if (config->interface[0])
		state->addr = first_address(list, info->interface, gid_is_ipv4(&info->addr));
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		if (!is_of_interface(entry, info->interface))
			continue;
		state->has_carrier = entry->ifa_flags & INTERFACE_HAS_CARRIER;
		if (carries(entry, &info->addr))
			state->addr = info->addr;
	}
	freeifaddrs(list);
	return 0;
}

int socket_follow(const struct link_config *config, struct link_info *info,
		  const struct interface_state *state, struct refusal *why)
{
	struct link_info moved = *info;
	int fd;

	if (state->ifindex && state->ifindex != info->ifindex) {
		info->ifindex = moved.ifindex = state->ifindex;
		set_interface(info->fd, gid_is_ipv4(&info->addr), info->ifindex);
	}
	if (gid_is_zero(&state->addr) || gid_equal(&state->addr, &info->addr))
		return 0;
	moved.addr = state->addr;
	fd = bind_address(config, &moved, why);
	if (fd < 0)
		return fd;
	dup3(fd, info->fd, O_CLOEXEC);
	close(fd);
	info->addr = moved.addr;
	gid_to_mac(&info->addr, info->mac);
	info->link_local = gid_from_mac(info->mac);
	return 0;
}

void socket_pretend(const struct link_config *config, struct link_info *info)
{
	info->addr = gid_is_zero(&config->addr) ? random_address() : config->addr;
	gid_to_mac(&info->addr, info->mac);
	info->link_local = gid_from_mac(info->mac);
	info->mtu = config->mtu ?: LOOPBACK_MTU;
	info->window = MEMORY_WINDOW;
}

void socket_add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);

	*control = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				     .cmsg_level = level,
				     .cmsg_type = type };
	memcpy(CMSG_DATA(control), value, size);
	message->msg_controllen += CMSG_SPACE(size);
}
