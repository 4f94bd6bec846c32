#!/bin/bash
# Tools that take stock of a host, or watch it.
# shellcheck source=tests/support/cm.sh
. "$(dirname "$0")/../support/cm.sh"

PATH=$PATH:/usr/sbin:/sbin

lspci_lists_the_nics() {
	need lspci
	start_daemon --nic mlx5 --nic hns
	equal "$(emulated lspci -Dn | grep -v ^e000)" "$(lspci -Dn)"
	equal "$(emulated lspci -Dn | grep ^e000 | cut -d ' ' -f 1-3 | xargs)" \
		'e000:00:01.0 0200: 15b3:1017 e000:00:02.0 0200: 19e5:a222'
	contains "$(emulated lspci -vv -s e000:00:01.0)" 'driver in use: mlx5_core'
}

lstopo_puts_them_under_their_functions() {
	need lstopo-no-graphics
	start_daemon --nic mlx5 --nic hns
	contains "$(emulated lstopo-no-graphics | xargs)" \
		'PCI e000:00:01.0 \(Ethernet\) Net lo:1 OpenFabrics mlx5_0 PCI e000:00:02.0 .* hns_0'
}

# exports METRIC VALUE
exports() {
	curl -s --noproxy '*' "http://127.0.0.1:$port/metrics" |
		grep -Fx "node_infiniband_$1{device=\"mlx5_0\",port=\"1\"} $2"
}

# It is a Go program, which the preload cannot reach, so it runs without.
node_exporter_follows_the_nic() {
	need prometheus-node-exporter curl rping jq
	serve mlx5,sysfs_refresh=20ms rping -s -C 5
	port=$(free_port)
	prometheus-node-exporter --web.listen-address="127.0.0.1:$port" --collector.disable-defaults \
		--collector.infiniband --path.sysfs="$RNICEMU_SOCKET.root/sys" &
	wait_until exports port_packets_received_total 0
	exports state_id 4
	run_client rping -c -C 5 -a localhost
	(($(counter port_rcv_packets) > 0))
	wait_until exports port_packets_received_total "$(counter port_rcv_packets)"
	rnicemu fault port=down
	wait_until exports state_id 1
	wait_until exports link_downed_total 1
}

check 'lspci lists the NICs after the devices of the host' lspci_lists_the_nics
check 'lstopo puts the NICs under their PCI functions' lstopo_puts_them_under_their_functions
check 'node_exporter follows the NIC' node_exporter_follows_the_nic
finish
