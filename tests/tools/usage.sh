#!/bin/bash
# Help, usage errors, --nic and `rnicemu models`.
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../support/cli.sh"

manual=$(realpath "$(dirname "$0")/../../tools/share/rnicemu.1")

refused() {
	own_runtime_folder
	exits 2 rnicemu "${@:2}"
	contains "$output" "^rnicemu: .*$1"
	[[ ! -e ran ]]
	nothing_is_left
}

while IFS='|' read -r words message; do
	read -ra argv <<<"$words"
	check "'rnicemu $words' is a usage error" refused "$message" "${argv[@]}"
done <<'END'
|a subcommand is needed
frobnicate|'frobnicate'
--frobnicate|'--frobnicate'
run|needs a COMMAND
run --bogus touch ran|'--bogus'
run -xy touch ran|'-x'
run --nic|'--nic' needs a value
run --strict=1 touch ran|'--strict=1'
run --quiet=1 touch ran|'--quiet=1'
run --detach touch ran|'--detach'
run --seed -1 touch ran|--seed is '-1'
run --lib-dir . touch ran|no libibverbs.so.1
run --lib-dir nowhere touch ran|nowhere: No such file
run --fault dorp=1% touch ran|dorp
run --fault drop=1%,nic=eth0 touch ran|eth0
run --nic mlx5,name=a --nic hns,name=a touch ran|two NICs have the name a
run --nic mlx5,addr=127.9.9.9 --nic hns,addr=127.9.9.9 touch ran|the same addr
daemon --lib-dir .|'--lib-dir'
daemon extra|'extra'
stop now|'now'
show|one of nics
show pds|'pds'
show nics qps|'qps'
top --interval 0|--interval is '0'
top --interval nan|--interval is 'nan'
trace --qp 0x1000000|--qp is '0x1000000'
END

while IFS='|' read -r spec message; do
	check "--nic '$spec' is refused" refused "$message" run --nic "$spec" touch ran
done <<'END'
|unknown model ''
connectx9|unknown model 'connectx9'.*connectx5 \(= mlx5\).*hip09
name=a|a model or like=FILE
mlx5,|'' is not of the form key=value
mlx5,strict|'strict' is not of the form key=value
mlx5,max_sges=4|unknown key 'max_sges'
mlx5,max_sge=|max_sge needs a value
mlx5,max_sge=-1|max_sge is '-1'
mlx5,max_sge=4x|max_sge is '4x'
mlx5,max_sge=4294967300|max_sge is '4294967300'
mlx5,max_qp=0|max_qp is '0'
mlx5,max_mr_size=99999999999999999999|max_mr_size is
mlx5,max_sge=1000|: .*max_sge
hns,max_qp_wr=65536|: .*max_qp_wr
mlx5,gid_tbl_len=3|gid_tbl_len is 3
mlx5,page_size_cap=0x800|page_size_cap 0x800
mlx5,mtu=1500|mtu is '1500'
mlx5,mtu=8192|mtu is '8192'
mlx5,name=../x|name is '../x'
mlx5,name=a b|name is 'a b'
mlx5,name=|name needs a value
mlx5,addr=192.0.2|addr is '192.0.2'
mlx5,addr=eth0:1|addr is 'eth0:1'.* an interface's name
hns,first_gid=13|first_gid is 13.* table of 16
mlx5,addr=0.0.0.0|addr is '0.0.0.0'.* address of one interface
mlx5,udp_port=65536|udp_port is '65536'
mlx5,socket_buffer=1|socket_buffer is '1'
mlx5,gso=no|gso is 'no'
mlx5,pages=3M|: .*3M
mlx5,hca=mlx5_0|hca= needs like=
END

check 'a 17th NIC is refused' refused 'at most 16 NICs' run --nic=hns{,,,,,,,,,,,,,,,,} touch ran

help_and_manual_agree() {
	local text name option count=0
	text=$(sed -E 's/\\f[BIRP]//g; s/\\-/-/g' "$manual")
	contains "$(rnicemu --version)" '^rnicemu [0-9]+\.[0-9]+'
	for name in $(rnicemu --help | awk '/^  [a-z]/ { print $1 }'); do
		contains "$(rnicemu "$name" --help)" "^Usage: rnicemu $name"
		contains "$text" "^(\.B )?$name\b"
		count=$((count + 1))
	done
	((count >= 10))
	for option in $(rnicemu run --help | grep -Eo -- '--[a-z-]+|[a-z_]+='); do
		contains "$text" "$option"
	done
}
check 'every subcommand has help, and the manual has them and the keys' help_and_manual_agree

failed_output_fails() {
	exits 1 sh -c 'rnicemu models >/dev/full'
	contains "$output" 'cannot write to standard output'
}
check 'output that cannot be written is a failure' failed_output_fails

models_are_side_by_side() {
	output=$(rnicemu models)
	contains "$output" '^MODEL +connectx4 +connectx5 +connectx6 +connectx6dx +connectx7 +hip08 +hip09$'
	contains "$output" '^vendor_part_id +4115 +4119 +4123 +4125 +4129 '
	contains "$output" '^max_qp +262144 +262144 +262144 +131072 +131072 '
	contains "$output" '^max_sge_rd +30 +30 +30 '
}
check 'models lists the models side by side' models_are_side_by_side

overrides_are_advertised() {
	start_daemon --nic "$1,max_sge=4,max_qp=0x100,max_cqe=4095,max_msg_sz=1M,mtu=512,name=A-1.b"
	output=$(emulated ibv_devinfo -v)
	contains "$output" 'hca_id:\s+A-1.b$'
	contains "$output" 'max_sge:\s+4$'
	contains "$output" 'max_sge_rd:\s+4$'
	contains "$output" 'max_qp:\s+256$'
	contains "$output" 'max_cqe:\s+4095$'
	contains "$output" 'max_msg_sz:\s+0x100000$'
	contains "$output" 'active_mtu:\s+512 '
}
check 'overrides reach ibv_devinfo on mlx5' overrides_are_advertised mlx5
check 'overrides reach ibv_devinfo on hns' overrides_are_advertised hns

finish
