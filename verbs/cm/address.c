#include "verbs/cm/address.h"

#include <stdio.h>
#include <unistd.h>

#include "hw/port.h"

/* Linux's defaults. */
#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232
#define MAX_BACKLOG 1024
#define PACKET_LIFE 16

/* Only a resolution that fails can be repeated without reading its events. */
#define MAX_UNREAD_ERRORS 64

bool endpoint_from_sockaddr(const struct sockaddr_in6 *addr, struct endpoint *endpoint)
{
	static const struct gid any_ipv4 = { .raw = { [10] = 0xff, 0xff } };

	*endpoint = (struct endpoint){ .family = addr->sin6_family };
	if (!gid_from_sockaddr((const struct sockaddr *)addr, &endpoint->addr, &endpoint->port))
		return false;
	if (gid_equal(&endpoint->addr, &any_ipv4))
		endpoint->addr = (struct gid){};
	if (endpoint->family == AF_INET6)
		endpoint->scope = addr->sin6_scope_id;
	return true;
}

void endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_in6 *addr)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(endpoint->port) };

	*addr = (struct sockaddr_in6){};
	if (endpoint->family == AF_INET) {
		memcpy(&ipv4.sin_addr, &endpoint->addr.raw[12], sizeof(ipv4.sin_addr));
		memcpy(addr, &ipv4, sizeof(ipv4));
	} else if (endpoint->family == AF_INET6) {
		addr->sin6_family = AF_INET6;
		addr->sin6_port = ipv4.sin_port;
		addr->sin6_scope_id = endpoint->scope;
		memcpy(&addr->sin6_addr, &endpoint->addr, sizeof(addr->sin6_addr));
	}
}

struct endpoint_text endpoint_format(const struct endpoint *endpoint)
{
	struct endpoint_text result;

	snprintf(result.text, sizeof(result.text), "%s port %u",
		 gid_is_zero(&endpoint->addr) ? "any address" : gid_format(&endpoint->addr).text,
		 endpoint->port);
	return result;
}

static struct device *device_with(const struct cm *cm, const struct gid *gid)
{
	for (unsigned int i = 0; i < cm->kernel->device_count; i++) {
		struct device *dev = cm->kernel->devices[i];

		if ((dev->has_address && gid_equal(gid, &dev->port->addr)) ||
		    (dev->present && gid_equal(gid, &dev->port->link_local)))
			return dev;
	}
	return NULL;
}

static bool is_localhost(const struct gid *addr)
{
	static const struct gid ipv4 = { .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	static const struct gid ipv6 = { .raw = { [15] = 1 } };

	return gid_equal(addr, &ipv4) || gid_equal(addr, &ipv6);
}

/* Unless a NIC has that very address, localhost is another name for the first NIC. */
static const struct gid *gid_of(const struct cm *cm, const struct endpoint *endpoint)
{
	if (is_localhost(&endpoint->addr) && !device_with(cm, &endpoint->addr))
		return &cm->kernel->devices[0]->port->addr;
	return &endpoint->addr;
}

static struct id_list *port_bucket(struct cm *cm, uint16_t port)
{
	return &cm->by_port[port % BUCKETS];
}

static bool holds(const struct cm_id *id, uint16_t port_space, uint16_t port)
{
	return id->port_space == port_space && id->src.port == port;
}

static bool port_is_free(struct cm *cm, uint16_t port_space, uint16_t port)
{
	struct cm_id *other;

	LIST_FOREACH(other, port_bucket(cm, port), port_link)
		if (holds(other, port_space, port))
			return false;
	return true;
}

static int pick_port(struct cm_id *id, struct endpoint *addr, struct refusal *why)
{
	uint32_t start = cm_random() % EPHEMERAL_PORTS;

	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		addr->port = FIRST_EPHEMERAL_PORT + (start + i) % EPHEMERAL_PORTS;
		if (port_is_free(id->cm, id->port_space, addr->port))
			return 0;
	}
	return refuse(why, "cm-ports-exhausted", EADDRNOTAVAIL,
		      "all %u ephemeral ports are in use; destroy the ids that are done with",
		      EPHEMERAL_PORTS);
}

/* As in Linux, a clash that involves a wildcard is EADDRNOTAVAIL. */
static int check_port(struct cm_id *id, const struct endpoint *addr, bool reuse,
		      struct refusal *why)
{
	struct cm_id *other;

	LIST_FOREACH(other, port_bucket(id->cm, addr->port), port_link) {
		bool wildcard = gid_is_zero(&addr->addr) || gid_is_zero(&other->src.addr);

		if (other == id || !holds(other, id->port_space, addr->port) ||
		    (reuse && other->reuse_addr) ||
		    (id->af_only && other->af_only && addr->family != other->src.family))
			continue;
		if (wildcard || gid_equal(gid_of(id->cm, addr), gid_of(id->cm, &other->src)))
			return refuse_as(why, NOTE_ROUTINE, "cm-address-in-use",
					 wildcard ? EADDRNOTAVAIL : EADDRINUSE,
					 "cannot bind %s: another id has %s",
					 endpoint_format(addr).text,
					 endpoint_format(&other->src).text);
	}
	return 0;
}

/* The host's source address towards `dst`. Connecting a UDP socket sends nothing. */
static bool host_source(const struct gid *dst, struct gid *src)
{
	struct sockaddr_storage storage;
	struct sockaddr *addr = (struct sockaddr *)&storage;
	socklen_t length = gid_to_sockaddr(dst, ROCE_UDP_PORT, &storage);
	int fd = socket(addr->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool found;

	if (fd < 0)
		return false;
	found = !connect(fd, addr, length) && !getsockname(fd, addr, &length) &&
		gid_from_sockaddr(addr, src, NULL);
	close(fd);
	return found;
}

/* Libraries bind every address of the host to find out which are a NIC's, so this is routine. */
static int refuse_address(struct cm_id *id, const struct gid *addr, struct refusal *why)
{
	const struct device *first = id->cm->kernel->devices[0];
	struct gid source;
	bool of_host = host_source(addr, &source) && gid_equal(&source, addr);

	return refuse_as(why, NOTE_ROUTINE, "cm-address-not-local",
			 of_host ? ENODEV : EADDRNOTAVAIL,
			 "cannot bind %s: no NIC has that address; %s %s %s", gid_format(addr).text,
			 first->config.nic.name, first->has_address ? "has" : "has lost",
			 gid_format(&first->port->addr).text);
}

int id_bind(struct cm_id *id, const struct endpoint *addr, struct refusal *why)
{
	struct device *dev = device_with(id->cm, gid_of(id->cm, addr));
	struct endpoint src = *addr;
	int err;

	if (id->state != ID_IDLE)
		return id_out_of_order(id, "rdma_bind_addr", "a new id", why);
	/* As in Linux, the id keeps even an address that it could not bind. */
	id->src = src;
	if (!dev && !gid_is_zero(&src.addr))
		return refuse_address(id, &src.addr, why);
	id->dst.family = src.family;
	if (src.port && src.port < IPPORT_RESERVED && !src.is_privileged)
		return refuse(why, "cm-privileged-port", EACCES,
			      "cannot bind port %u: ports below %u need CAP_NET_BIND_SERVICE",
			      src.port, IPPORT_RESERVED);
	if (!id->af_only_set)
		id->af_only = src.family == AF_INET;
	err = src.port ? check_port(id, &src, id->reuse_addr, why) : pick_port(id, &src, why);
	if (err)
		return err;
	id->src = src;
	id->dev = dev;
	id->path.sgid = *gid_of(id->cm, &src);
	id->state = ID_BOUND;
	id->holds_port = true;
	LIST_INSERT_HEAD(port_bucket(id->cm, src.port), id, port_link);
	return 0;
}

void id_release_port(struct cm_id *id)
{
	if (id->holds_port)
		LIST_REMOVE(id, port_link);
	id->holds_port = false;
}

int id_listen(struct cm_id *id, uint32_t backlog, struct refusal *why)
{
	int err = 0;

	if (id->state == ID_IDLE)
		err = id_bind(id, &(struct endpoint){ .family = AF_INET }, why);
	else if (id->state != ID_BOUND)
		err = id_out_of_order(id, "rdma_listen", "a new or a bound id", why);
	if (!err && id->reuse_addr)
		err = check_port(id, &id->src, false, why);
	if (err)
		return err;
	id->reuse_addr = false;
	id->backlog = backlog && backlog < MAX_BACKLOG ? backlog : MAX_BACKLOG;
	id->state = ID_LISTENING;
	id_note(id, NOTE_ROUTINE, "cm-listening", "listening on %s",
		endpoint_format(&id->src).text);
	return 0;
}

static bool listens_for(const struct cm_id *id, const struct device *dev,
			const struct endpoint *dst)
{
	if (!id->dev)
		return !id->af_only || id->src.family == dst->family;
	return id->dev == dev && gid_equal(gid_of(id->cm, &id->src), gid_of(id->cm, dst));
}

struct cm_id *find_listener(struct device *dev, uint16_t port_space, const struct endpoint *dst)
{
	struct cm_id *id;

	LIST_FOREACH(id, port_bucket(dev->kernel->cm, dst->port), port_link)
		if (id->state == ID_LISTENING && holds(id, port_space, dst->port) &&
		    listens_for(id, dev, dst))
			return id;
	return NULL;
}

static int find_gid(const struct nic *nic, const struct gid *gid, uint32_t *index)
{
	struct gid_entry entry;

	for (*index = 0; *index < nic_config(nic)->model.gid_tbl_len; ++*index)
		if (nic_gid(nic, *index, &entry) && entry.roce_v2 && gid_equal(&entry.gid, gid))
			return 0;
	return -EADDRNOTAVAIL;
}

int path_between(struct device *dev, const struct gid *sgid, const struct gid *dgid,
		 struct cm_path *path, struct refusal *why)
{
	struct nic *nic = dev->nic;
	int err;

	if (find_gid(nic, sgid, &path->sgid_index))
		return refuse(why, "cm-gid-not-local", EADDRNOTAVAIL, "%s is not a GID of this NIC",
			      gid_format(sgid).text);
	nic_lock(nic);
	err = nic_route(nic, path->sgid_index, dgid, &path->route, why);
	nic_unlock(nic);
	path->sgid = *sgid;
	path->dgid = *dgid;
	path->route.hop_limit = HOP_LIMIT;
	path->mtu = IBV_MTU_256 + ilog2(dev->port->mtu / 256);
	return err;
}

void path_to_ah_attr(const struct cm_path *path, struct ib_uverbs_ah_attr *attr)
{
	*attr = (struct ib_uverbs_ah_attr){
		.grh.flow_label = path->route.flow_label,
		.grh.sgid_index = path->sgid_index,
		.grh.hop_limit = path->route.hop_limit,
		.grh.traffic_class = path->route.traffic_class,
		.is_global = 1,
		.port_num = 1,
	};
	memcpy(attr->grh.dgid, &path->dgid, sizeof(attr->grh.dgid));
}

static struct device *device_near(const struct cm *cm, const struct gid *dst)
{
	for (unsigned int i = 0; i < cm->kernel->device_count; i++)
		if (cm->kernel->devices[i]->has_address &&
		    link_prefix_has(cm->kernel->devices[i]->link, dst))
			return cm->kernel->devices[i];
	return NULL;
}

/*
 * The NIC that has `dst` itself, else one whose prefix on the switch has it, else the host's
 * choice, else the first on that kind of network.
 */
static struct device *choose_device(const struct cm *cm, const struct gid *dst)
{
	struct device *dev = device_with(cm, dst);
	struct gid source;

	if (!dev)
		dev = device_near(cm, dst);
	if (!dev && host_source(dst, &source))
		dev = device_with(cm, &source);
	for (unsigned int i = 0; !dev && i < cm->kernel->device_count; i++) {
		const struct gid *addr = &cm->kernel->devices[i]->port->addr;

		if (cm->kernel->devices[i]->has_address && gid_is_ipv4(addr) == gid_is_ipv4(dst) &&
		    gid_is_loopback(addr) == gid_is_loopback(dst))
			dev = cm->kernel->devices[i];
	}
	return dev ? dev : cm->kernel->devices[0];
}

/* In place of ARP: on loopback, a NIC's port that can be bound belongs to no NIC. */
static bool is_vacant(const struct device *dev, const struct gid *addr)
{
	uint16_t port = dev->config.link.udp_port;
	struct sockaddr_storage storage;
	socklen_t length = gid_to_sockaddr(addr, port ? port : ROCE_UDP_PORT, &storage);
	bool vacant;
	int fd;

	if (!gid_is_loopback(addr) || device_with(dev->kernel->cm, addr))
		return false;
	fd = socket(storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	vacant = !bind(fd, (struct sockaddr *)&storage, length);
	close(fd);
	return vacant;
}

/* Gives an id on the wildcard address a NIC, and finds the path from it. */
static int attach_towards(struct cm_id *id, struct refusal *why)
{
	const struct gid *dgid = gid_of(id->cm, &id->dst), *sgid = gid_of(id->cm, &id->src);
	struct device *dev = id->dev ? id->dev : choose_device(id->cm, dgid);
	struct cm_path path = {};
	int err;

	if (!id->dev)
		sgid = gid_is_link_local(dgid) ? &dev->port->link_local : &dev->port->addr;
	err = path_between(dev, sgid, dgid, &path, why);
	if (err)
		return err;
	if (is_vacant(dev, &path.route.dst))
		return refuse(
			why, "cm-address-not-local", ETIMEDOUT,
			"no NIC on this host has that address; %s has %s, and localhost reaches the first NIC",
			dev->config.nic.name, gid_format(&dev->port->addr).text);
	/* A peer elsewhere must not be told that the request came from localhost. */
	if (!id->dev || !device_with(id->cm, dgid))
		id->src.addr = *sgid;
	if (!id->dev && is_localhost(&id->dst.addr))
		id->src.addr = id->dst.addr;
	id->dev = dev;
	id->path = path;
	return 0;
}

static int bind_for(struct cm_id *id, const struct endpoint *src, const struct endpoint *dst,
		    struct refusal *why)
{
	if (id->state == ID_BOUND)
		return 0;
	if (id->state != ID_IDLE)
		return id_out_of_order(id, "rdma_resolve_addr", "a new or a bound id", why);
	return id_bind(id, src->family ? src : &(struct endpoint){ .family = dst->family }, why);
}

int id_resolve_addr(struct cm_id *id, const struct endpoint *src, const struct endpoint *dst,
		    struct refusal *why)
{
	struct refusal cause;
	int err = bind_for(id, src, dst, why);

	if (err)
		return err;
	id->dst = *dst;
	if (id->src.family != dst->family)
		return refuse(why, "cm-mixed-families", EINVAL,
			      "cannot resolve %s from %s: one is IPv4 and the other IPv6",
			      endpoint_format(dst).text, endpoint_format(&id->src).text);
	if (id->events_waiting >= MAX_UNREAD_ERRORS)
		return refuse_as(why, NOTE_EMULATOR, "cm-unread-events", ENOMEM,
				 "an id has %u unread events; read them with rdma_get_cm_event",
				 id->events_waiting);
	if (id_reserve_events(id, 1, why))
		return -ENOMEM;
	/* As with a socket, the wildcard means this host. */
	if (gid_is_zero(&dst->addr))
		gid_parse(dst->family == AF_INET ? "127.0.0.1" : "::1", &id->dst.addr);
	if (gid_is_zero(&dst->addr) && id->dev)
		id->dst.addr = id->src.addr;
	err = attach_towards(id, &cause);
	if (err) {
		refusal_prefix(&cause, "cannot resolve %s: ", gid_format(&id->dst.addr).text);
		/* Without a route Linux fails at once, unless the id names an interface to ask on.
		 */
		if (err == -ENETUNREACH && !id->dev) {
			*why = cause;
			return err;
		}
		cm_report(id->cm, id->dev, id->owner, &cause);
		id_report(id, EVENT_ADDR_ERROR, -ETIMEDOUT);
		return 0;
	}
	id->state = ID_ADDR_RESOLVED;
	id_report(id, EVENT_ADDR_RESOLVED, 0);
	return 0;
}

int id_resolve_route(struct cm_id *id, struct refusal *why)
{
	struct cm_path *path = &id->path;

	if (id->state != ID_ADDR_RESOLVED)
		return id_out_of_order(id, "rdma_resolve_route", "a resolved address", why);
	if (id_reserve_events(id, 1, why))
		return -ENOMEM;
	path->route.traffic_class = id->tos;
	path->route.flow_label = (id->src.port * 31U + id->dst.port) & FLOW_LABEL_MASK;
	/* The ACK timeout is two packet lifetimes. */
	path->packet_life = id->ack_timeout ? MIN(id->ack_timeout, 31) - 1 : PACKET_LIFE;
	id->state = ID_ROUTE_RESOLVED;
	id_report(id, EVENT_ROUTE_RESOLVED, 0);
	return 0;
}
