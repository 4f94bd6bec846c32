/* How a program finds the NICs and their interfaces, other than by path. */
#include "verbs/preload/host/path.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/base.h"

#define ALIAS_LIMIT 16

/* It starts with a copy of the host's first entry, so the caller's list leads back to it. */
struct interface_list {
	struct ifaddrs first;
	struct ifaddrs *host;
	struct alias_entry {
		struct ifaddrs entry;
		struct alias alias;
		struct sockaddr_in addr, netmask, broadcast;
	} aliases[ALIAS_LIMIT];
};

/* libibverbs reads sysfs only on a kernel that has no RDMA netlink. */
EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && daemon_socket_path()) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return REAL(socket)(domain, type, protocol);
}

static struct sockaddr *set_address(struct sockaddr_in *to, in_addr_t addr)
{
	*to = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = addr };
	return (struct sockaddr *)to;
}

static void describe_alias(struct alias_entry *a)
{
	in_addr_t addr = a->alias.addr.s_addr, netmask = htonl(IN_CLASSA_NET);

	a->entry = (struct ifaddrs){
		.ifa_name = a->alias.name,
		.ifa_flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
		.ifa_addr = set_address(&a->addr, addr),
		.ifa_netmask = set_address(&a->netmask, netmask),
		.ifa_broadaddr = set_address(&a->broadcast, addr | ~netmask),
	};
}

/* They go last, so that a program which takes the first interface keeps its choice. */
static void append_aliases(struct interface_list *list)
{
	struct ifaddrs *last = &list->first;
	struct tree_path buf;
	const char *path = tree_join(ALIAS_FILE, &buf);
	int fd = path ? REAL(open)(path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		return;
	while (last->ifa_next)
		last = last->ifa_next;
	for (struct alias_entry *a = list->aliases; a < list->aliases + ALIAS_LIMIT; a++) {
		if (REAL(read)(fd, &a->alias, sizeof(a->alias)) != sizeof(a->alias))
			break;
		describe_alias(a);
		last = last->ifa_next = &a->entry;
	}
	REAL(close)(fd);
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

/*
 * The library asks the host for a route from the source GID, and the host has no interface with a
 * NIC's link-local address. Such a destination holds its MAC, as a modified EUI-64.
 */
EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				       uint8_t mac[ETHERNET_LL_SIZE], uint16_t *vlan)
{
	const uint8_t *dgid = attr->grh.dgid.raw;

	if (!daemon_socket_path() || !IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)dgid))
		return REAL(ibv_resolve_eth_l2_from_gid)(context, attr, mac, vlan);
	memcpy(mac, dgid + 8, 3);
	memcpy(mac + 3, dgid + 13, 3);
	mac[0] ^= 2;
	if (vlan)
		*vlan = UINT16_MAX;
	return 0;
}
