/* What the device says of itself, through verbs and in sysfs. */
#include <dirent.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/oracle/pool.h"

#define IBDEV "/sys/class/infiniband/mlx5_0"
/* Of a table in sysfs, only this many entries are read. */
#define FIRST_ENTRIES 6

static void base_fields(const struct ibv_device_attr *attr)
{
	field("fw_ver", "%s", attr->fw_ver);
	number_field("node_guid_is_listed",
		     attr->node_guid == ibv_get_device_guid(context->device));
	number_field("sys_image_guid_is_node_guid", attr->sys_image_guid == attr->node_guid);
	FIELD(*attr, max_mr_size);
	FIELD(*attr, page_size_cap);
	FIELD(*attr, vendor_id);
	FIELD(*attr, vendor_part_id);
	FIELD(*attr, hw_ver);
	FIELD(*attr, max_qp);
	FIELD(*attr, max_qp_wr);
	FIELD(*attr, device_cap_flags);
	FIELD(*attr, max_sge);
	FIELD(*attr, max_sge_rd);
	FIELD(*attr, max_cq);
	FIELD(*attr, max_cqe);
	FIELD(*attr, max_mr);
	FIELD(*attr, max_pd);
	FIELD(*attr, max_qp_rd_atom);
	FIELD(*attr, max_res_rd_atom);
	FIELD(*attr, max_qp_init_rd_atom);
	FIELD(*attr, atomic_cap);
	FIELD(*attr, max_mw);
	FIELD(*attr, max_mcast_grp);
	FIELD(*attr, max_mcast_qp_attach);
	FIELD(*attr, max_total_mcast_qp_attach);
	FIELD(*attr, max_ah);
	FIELD(*attr, max_fmr);
	FIELD(*attr, max_srq);
	FIELD(*attr, max_srq_wr);
	FIELD(*attr, max_srq_sge);
	FIELD(*attr, max_pkeys);
	FIELD(*attr, local_ca_ack_delay);
	FIELD(*attr, phys_port_cnt);
}

static void query_device(void)
{
	struct ibv_device_attr_ex attr = {};

	call("ibv_query_device_ex", 0);
	MUST(result(ibv_query_device_ex(context, NULL, &attr)));
	base_fields(&attr.orig_attr);
	FIELD(attr, odp_caps.general_caps);
	FIELD(attr.odp_caps.per_transport_caps, rc_odp_caps);
	FIELD(attr.odp_caps.per_transport_caps, uc_odp_caps);
	FIELD(attr.odp_caps.per_transport_caps, ud_odp_caps);
	FIELD(attr, xrc_odp_caps);
	FIELD(attr, completion_timestamp_mask);
	FIELD(attr, hca_core_clock);
	FIELD(attr, device_cap_flags_ex);
	FIELD(attr, tso_caps.max_tso);
	FIELD(attr, rss_caps.supported_qpts);
	FIELD(attr, max_wq_type_rq);
	FIELD(attr, packet_pacing_caps.qp_rate_limit_max);
	FIELD(attr, raw_packet_caps);
	FIELD(attr, tm_caps.max_num_tags);
	FIELD(attr, cq_mod_caps.max_cq_count);
	FIELD(attr, cq_mod_caps.max_cq_period);
	FIELD(attr, max_dm_size);
	FIELD(attr, pci_atomic_caps.fetch_add);
	FIELD(attr, phys_port_cnt_ex);
}

static void query_vendor(void)
{
	struct mlx5dv_context attr = { .comp_mask = UINT64_MAX };

	call("mlx5dv_query_device", 0);
	MUST(result(mlx5dv_query_device(context, &attr)));
	FIELD(attr, flags);
	FIELD(attr, comp_mask);
	FIELD(attr, cqe_comp_caps.max_num);
	FIELD(attr, sw_parsing_caps.sw_parsing_offloads);
	FIELD(attr, striding_rq_caps.supported_qpts);
	FIELD(attr, tunnel_offloads_caps);
	FIELD(attr, max_dynamic_bfregs);
	FIELD(attr, flow_action_flags);
	FIELD(attr, dc_odp_caps);
	FIELD(attr, num_lag_ports);
}

static void query_port(uint8_t port)
{
	struct ibv_port_attr attr = {};

	call("ibv_query_port", 0);
	plain_arg("port", OF(port));
	if (!result(ibv_query_port(context, port, &attr)))
		return;
	FIELD(attr, state);
	FIELD(attr, max_mtu);
	FIELD(attr, active_mtu);
	FIELD(attr, gid_tbl_len);
	FIELD(attr, port_cap_flags);
	FIELD(attr, max_msg_sz);
	FIELD(attr, bad_pkey_cntr);
	FIELD(attr, qkey_viol_cntr);
	FIELD(attr, pkey_tbl_len);
	FIELD(attr, lid);
	FIELD(attr, sm_lid);
	FIELD(attr, lmc);
	FIELD(attr, max_vl_num);
	FIELD(attr, sm_sl);
	FIELD(attr, subnet_timeout);
	FIELD(attr, init_type_reply);
	FIELD(attr, active_width);
	FIELD(attr, active_speed);
	FIELD(attr, phys_state);
	FIELD(attr, link_layer);
	FIELD(attr, flags);
	FIELD(attr, port_cap_flags2);
}

static void query_tables(uint8_t port, int index)
{
	struct ibv_gid_entry entry;
	union ibv_gid gid;
	__be16 pkey;

	call("ibv_query_gid", 0);
	show_arg("entry", false, "%u/%d", port, index);
	if (result(-ibv_query_gid(context, port, index, &gid)))
		gid_field("gid", &gid);
	call("ibv_query_gid_ex", 0);
	show_arg("entry", false, "%u/%d", port, index);
	if (result(ibv_query_gid_ex(context, port, index, &entry, 0))) {
		gid_field("gid", &entry.gid);
		FIELD(entry, gid_index);
		FIELD(entry, port_num);
		FIELD(entry, gid_type);
		number_field("has_ndev", entry.ndev_ifindex != 0);
	}
	call("ibv_query_pkey", 0);
	show_arg("entry", false, "%u/%d", port, index);
	if (result_of_status(ibv_query_pkey(context, port, index, &pkey)))
		number_field("pkey", pkey);
}

void device_sequence(void)
{
	static const int indexes[] = { -1, 0, 1, 2, 3, 4, 127, 128, 254, 255, 256 };
	struct ibv_gid_entry table[8];

	open_context();
	query_device();
	query_vendor();
	for (uint8_t port = 0; port <= 2; port++) {
		query_port(port);
		for (size_t i = 0; i < ARRAY_SIZE(indexes); i++)
			query_tables(port, indexes[i]);
	}
	for (int room = 1; room <= (int)ARRAY_SIZE(table); room++) {
		ssize_t count = ibv_query_gid_table(context, table, room, 0);

		call("ibv_query_gid_table", 0);
		plain_arg("max_entries", OF(room));
		if (result(count < 0 ? (int)-count : 0))
			number_field("entries", count);
	}
}

/* These hold the MAC, an interface's or the host's name, a bus address, or a count of traffic. */
static bool content_varies(const char *path)
{
	static const char *const parts[] = { "_guid",  "gids/0",    "gids/1",
					     "ndevs/", "counters/", "node_desc" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(path, parts[i]))
			return true;
	return false;
}

static void file_field(const char *path, const char *name)
{
	char text[256] = "";
	int fd = open(path, O_RDONLY);

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		field(name, "%s", strerrorname_np(errno));
	else
		field(name, "%s", content_varies(path) ? "readable" : text);
	if (fd >= 0)
		close(fd);
}

/* Links lead out of the device, and `power` is the driver model's. */
static void folder_fields(const char *path, size_t root_length)
{
	struct dirent **entries;
	int count = scandir(path, &entries, NULL, alphasort);

	MUST(count >= 0);
	for (int i = 0; i < count; i++) {
		const struct dirent *entry = entries[i];
		char *child = xasprintf("%s/%s", path, entry->d_name);
		bool is_skipped = entry->d_name[0] == '.' || !strcmp(entry->d_name, "power") ||
				  strtol(entry->d_name, NULL, 10) >= FIRST_ENTRIES;

		if (is_skipped)
			;
		else if (entry->d_type == DT_DIR)
			folder_fields(child, root_length);
		else if (entry->d_type == DT_LNK)
			field(child + root_length, "link");
		else
			file_field(child, child + root_length);
		free(child);
		free(entries[i]);
	}
	free(entries);
}

void sysfs_sequence(void)
{
	static const char *const folders[] = { IBDEV, "/sys/class/infiniband_verbs",
					       "/sys/class/infiniband_verbs/uverbs0" };
	static const char *const files[] = {
		"/sys/class/misc/rdma_cm/abi_version",
		IBDEV "/device/vendor",
		IBDEV "/device/device",
		IBDEV "/device/subsystem_vendor",
		IBDEV "/device/subsystem_device",
		IBDEV "/device/revision",
		IBDEV "/device/class",
		IBDEV "/device/modalias",
		IBDEV "/device/numa_node",
		IBDEV "/device/current_link_speed",
		IBDEV "/device/current_link_width",
		IBDEV "/device/max_link_speed",
		IBDEV "/device/max_link_width",
	};

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		call("list", 0);
		show_arg("folder", false, "%s", folders[i]);
		result(0);
		folder_fields(folders[i], strlen(folders[i]) + 1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		call("read", 0);
		show_arg("file", false, "%s", files[i]);
		result(0);
		file_field(files[i], "text");
	}
}
