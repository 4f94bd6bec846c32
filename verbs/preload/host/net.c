/* How a program finds the NICs and their interfaces, other than by path. */
#include "verbs/preload/host/path.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/base.h"

#define ALIAS_LIMIT 16
/* Those before an IPv4 address in a GID. */
#define MAPPED_BITS 96

union address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* It starts with a copy of the host's first entry, so the caller's list leads back to it. */
struct interface_list {
	struct ifaddrs first;
	struct ifaddrs *host;
	struct alias_entry {
		struct ifaddrs entry;
		struct alias alias;
		union address addr, netmask, broadcast;
	} aliases[ALIAS_LIMIT];
};

/* Returns how many there are. */
static size_t read_aliases(struct alias aliases[ALIAS_LIMIT])
{
	struct tree_path buf;
	const char *path = tree_join(ALIAS_FILE, &buf);
	int fd = path ? REAL(open)(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t size;

	if (fd < 0)
		return 0;
	size = REAL(read)(fd, aliases, ALIAS_LIMIT * sizeof(*aliases));
	REAL(close)(fd);
	return MAX(size, 0) / sizeof(*aliases);
}

static struct sockaddr *set_address(union address *to, bool ipv4, const struct in6_addr *gid)
{
	if (ipv4)
		to->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
						 .sin_addr.s_addr = gid->s6_addr32[3] };
	else
		to->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_addr = *gid };
	return &to->any;
}

static void describe_alias(struct alias_entry *a)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED(&a->alias.gid);
	unsigned int bits = a->alias.prefix_length + (ipv4 ? MAPPED_BITS : 0);
	struct in6_addr netmask = { 0 }, broadcast = a->alias.gid;

	for (unsigned int bit = 0; bit < NBBY * sizeof(netmask); bit++) {
		struct in6_addr *target = bit < bits ? &netmask : &broadcast;

		target->s6_addr[bit / NBBY] |= 0x80 >> bit % NBBY;
	}
	a->entry = (struct ifaddrs){
		.ifa_name = a->alias.name,
		.ifa_flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
		.ifa_addr = set_address(&a->addr, ipv4, &a->alias.gid),
		.ifa_netmask = set_address(&a->netmask, ipv4, &netmask),
		.ifa_broadaddr = ipv4 ? set_address(&a->broadcast, ipv4, &broadcast) : NULL,
	};
}

/* They go last, so that a program which takes the first interface keeps its choice. */
static void append_aliases(struct interface_list *list)
{
	struct ifaddrs *last = &list->first;
	struct alias aliases[ALIAS_LIMIT];
	size_t count = read_aliases(aliases);

	while (last->ifa_next)
		last = last->ifa_next;
	for (size_t i = 0; i < count; i++) {
		list->aliases[i].alias = aliases[i];
		describe_alias(&list->aliases[i]);
		last = last->ifa_next = &list->aliases[i].entry;
	}
}

EXPORT int getifaddrs(struct ifaddrs **result)
{
	struct interface_list *list;
	int saved_errno;

	if (REAL(getifaddrs)(result))
		return -1;
	if (!*result)
		return 0;
	list = malloc(sizeof(*list));
	if (!list) {
		REAL(freeifaddrs)(*result);
		return -1;
	}
	list->host = *result;
	list->first = **result;
	saved_errno = errno;
	append_aliases(list);
	errno = saved_errno;
	*result = &list->first;
	return 0;
}

EXPORT void freeifaddrs(struct ifaddrs *first)
{
	struct interface_list *list = (struct interface_list *)first;

	if (list)
		REAL(freeifaddrs)(list->host);
	free(list);
}

static int by_uverbs_number(const void *a, const void *b)
{
	return strverscmp((*(struct ibv_device *const *)a)->dev_name,
			  (*(struct ibv_device *const *)b)->dev_name);
}

/* The library's order depends on readdir and on which providers the program links. */
EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
	int found = 0;
	struct ibv_device **list = REAL(ibv_get_device_list)(&found);

	if (list && daemon_socket_path())
		qsort(list, found, sizeof(struct ibv_device *), by_uverbs_number);
	if (count)
		*count = found;
	return list;
}

static bool starts_on_switch(struct ibv_context *context, const struct ibv_ah_attr *attr)
{
	struct alias aliases[ALIAS_LIMIT];
	size_t count = read_aliases(aliases);
	union ibv_gid source;

	for (size_t i = 0; i < count; i++)
		if (aliases[i].on_switch &&
		    !REAL(ibv_query_gid)(context, attr->port_num, attr->grh.sgid_index, &source) &&
		    !memcmp(&source, &aliases[i].gid, sizeof(source)))
			return true;
	return false;
}

/*
 * The library asks the host for a route from the source GID, and the host has no interface with a
 * NIC's link-local address or with one on the switch. A link-local destination holds its MAC, as a
 * modified EUI-64. On the switch any MAC will do, because the NIC finds the real one when it sends.
 */
EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				       uint8_t mac[ETHERNET_LL_SIZE], uint16_t *vlan)
{
	const uint8_t *dgid = attr->grh.dgid.raw;
	bool link_local = IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)dgid);

	if (!daemon_socket_path() || !(link_local || starts_on_switch(context, attr)))
		return REAL(ibv_resolve_eth_l2_from_gid)(context, attr, mac, vlan);
	memcpy(mac, dgid + 8, 3);
	memcpy(mac + 3, dgid + 13, 3);
	mac[0] ^= 2;
	if (vlan)
		*vlan = UINT16_MAX;
	return 0;
}
