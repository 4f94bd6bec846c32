#!/bin/bash
# like=FILE, on what stock ibv_devinfo prints and on what pasting makes of that.
# shellcheck disable=SC2016 # the prompts are text
# shellcheck source=tests/support/cli.sh
. "$(dirname "$0")/../../support/cli.sh"

first=connectx6,max_sge=9,max_sge_rd=7,max_qp=1024,max_srq_sge=15,max_msg_sz=1M
second=hip09,max_qp_wr=512,max_cq=64
saved=$tap_root/saved
rnicemu run --nic "$first,mtu=2048" --nic "$second" ibv_devinfo -v >"$saved"

limits_of() {
	rnicemu models --json --nic "$1" | jq 'del(.[].chip)'
}

reads_as() {
	diff <(limits_of "$1") <(limits_of "$2" || echo refused)
}

paste_gives_the_same() {
	"$@" <"$saved" >pasted
	reads_as "$first" like=pasted
	reads_as "$second" like=pasted,hca=hns_0
}
check 'a clean file is read' paste_gives_the_same cat
check 'a prompt is passed over' paste_gives_the_same \
	sed -e '1i [root@node:~]$ ibv_devinfo -v | grep -v hca_id:' -e '$a [root@node:~]$'
check 'spaces serve as tabs' paste_gives_the_same expand
check 'no indentation is needed' paste_gives_the_same sed -E 's/^\s+//; s/\s+/ /g'
check 'no-break spaces serve as tabs' paste_gives_the_same sed 's/\t/\xc2\xa0 /g'
check 'CRLF and a byte order mark are read' paste_gives_the_same sed '1s/^/\xef\xbb\xbf/; s/$/\r/'
check 'CR alone ends a line' paste_gives_the_same tr '\n' '\r'
check 'lines that were run together are read' paste_gives_the_same tr -s '\n\t' ' '
check 'a quoted mail is read' paste_gives_the_same sed 's/^/> /'
check 'time stamps and host names are passed over' paste_gives_the_same sed 's/^/12:00:01 node1: /'
check "tag matching's max_sge is not the device's" paste_gives_the_same \
	sed 's/tag matching not supported/max_ops: 32768\n\tmax_sge: 1/'

device_is_chosen() {
	exits 0 rnicemu models --nic "like=$saved"
	contains "$output" 'mlx5_0 was taken of the 2 devices'
	reads_as "$second" "hns,like=$saved"
	reads_as "$first" "mlx5,like=$saved"
	exits 2 rnicemu models --nic "like=$saved,hca=mlx5_7"
	contains "$output" "no device 'mlx5_7', only mlx5_0, hns_0"
}
check 'of several devices the model or hca= chooses' device_is_chosen

nic_is_like_the_file() {
	rnicemu run --nic "like=$saved,hca=mlx5_0" ibv_devinfo -v >again
	diff <(sed '/hns_0/q' "$saved" | grep -E 'max_|mtu|part_id') <(grep -E 'max_|mtu|part_id' again)
}
check 'the NIC advertises what the file says' nic_is_like_the_file

keys_override_the_file() {
	reads_as "$first,max_qp=5" "max_qp=5,like=$saved"
}
check 'a key overrides the file wherever it stands' keys_override_the_file

newer_chip_gets_the_nearest_model() {
	sed 's/4123$/4131/' "$saved" >connectx8
	reads_as "${first/connectx6/connectx7},max_res_rd_atom=4M" like=connectx8
}
check 'a newer chip gets the nearest model' newer_chip_gets_the_nearest_model

foreign_vendor_goes_on_mlx5() {
	sed '/hns_0/,$d; s/mlx5_0/bnxt_re0/; s/0x02c9/0x14e4/' "$saved" >foreign
	exits 0 rnicemu models --nic like=foreign
	contains "$output" 'bnxt_re0 is of a vendor with no engine, so its limits go on the mlx5 engine'
	reads_as "${first/connectx6/mlx5},max_pd=8M" like=foreign
}
check "another vendor's limits go on the mlx5 engine" foreign_vendor_goes_on_mlx5

missing_limits_are_reported() {
	grep -m 2 -E 'max_sge(_rd)?:' "$saved" >excerpt
	exits 0 rnicemu models --nic like=excerpt
	contains "$output" 'lacks [0-9]+ of the limits'
	reads_as mlx5,max_sge=9,max_sge_rd=7 like=excerpt
}
check 'an excerpt is read, and what it lacks is reported' missing_limits_are_reported

brief_listing_picks_the_model() {
	rnicemu run --nic hip08,mtu=2048 ibv_devinfo >brief
	exits 0 rnicemu run --nic like=brief ibv_devinfo
	contains "$output" "made without -v, so the limits are the HIP08's"
	contains "$output" 'active_mtu:\s+2048'
	reads_as hip08 like=brief
}
check 'a listing without -v gives the model and the MTU' brief_listing_picks_the_model

# with NAME=VALUE...: the first device of the saved listing, changed.
with() {
	local change edits=()

	for change; do
		edits+=(-e "s/\\b${change%=*}:.*/${change%=*}: ${change#*=}/")
	done
	sed -e '/hns_0/,$d' "${edits[@]}" "$saved"
}

# fits_as KEYS NOT_TAKEN NAME=VALUE...
fits_as() {
	with "${@:3}" >odd
	exits 0 rnicemu run --nic like=odd true
	equal "$output" "rnicemu: --nic like=odd: not taken: $2"
	reads_as "$first$1" like=odd
}
check 'a limit above what the provider can express is lowered' fits_as ,max_sge=32,gid_tbl_len=256 \
	'max_sge 1000 (it is 32), gid_tbl_len 1024 (it is 256)' max_sge=1000 gid_tbl_len=1024
check 'a limit above what the wire can carry is lowered' fits_as ,max_msg_sz=2G \
	'max_msg_sz 4294967295 (it is 2147483648)' max_msg_sz=0xffffffff
check 'a 0 that means "not reported" leaves the limit alone' fits_as ,max_sge_rd=30,max_qp=262144 \
	'max_qp 0 (it is 262144), max_sge_rd 0 (it is 30), max_ah 0 (it is 2147483647)' \
	max_qp=0 max_sge_rd=0 max_ah=0
check "a GID table that is too small for the port stays the model's" fits_as '' \
	'gid_tbl_len 1 (it is 255)' gid_tbl_len=1
check 'the link layer and atomics are said not to be taken' fits_as '' \
	'link_layer InfiniBand (it is Ethernet), atomic_cap ATOMIC_NONE (it is ATOMIC_HCA)' \
	link_layer=InfiniBand atomic_cap=ATOMIC_NONE

zero_can_mean_none() {
	with max_srq=0 max_mcast_grp=0 >none
	reads_as "$first,max_srq=0,max_mcast_grp=0" like=none
}
check 'a 0 that means "none" is taken' zero_can_mean_none

key_overrides_what_would_be_lowered() {
	with max_msg_sz=0xffffffff max_sge=60 >large
	exits 0 rnicemu run --nic like=large,max_msg_sz=1G,max_recv_wqe=1024 true
	equal "$output" ''
	reads_as "$first,max_msg_sz=1G,max_recv_wqe=1024,max_sge=60" \
		like=large,max_msg_sz=1G,max_recv_wqe=1024
}
check 'a key overrides a limit, or makes room for it' key_overrides_what_would_be_lowered

paths_stay_text() {
	cp "$saved" 'a,b=c d'
	reads_as "$first" 'like=a,,b=c d'
	HOME=$scratch reads_as "$first" 'like=~/a,,b=c d'
	equal "$(limits_of like=/dev/stdin <"$saved")" "$(limits_of "$first")"
}
check 'a path may have commas, spaces and a tilde' paths_stay_text

file_is_refused() {
	"${@:2}" <"$saved" >bad
	exits 2 rnicemu run --nic like=bad touch ran
	contains "$output" "$1"
	[[ ! -e ran ]]
}
check 'an empty file is refused' file_is_refused 'no device was found' true
check 'UTF-16 is refused' file_is_refused UTF-16 iconv -t UTF-16
check 'a huge file is refused' file_is_refused 'smaller than 4 MiB' head -c 5M /dev/zero
check 'a bad number is refused by line' file_is_refused "line [0-9]+: max_qp is '1,024'" \
	sed '/max_qp:/s/1024/1,024/'
check 'a number in groups is refused' file_is_refused "max_qp is '1 024'" sed '/max_qp:/s/1024/1 024/'

unreadable_is_refused() {
	exits 2 rnicemu models --nic like=nowhere
	contains "$output" 'like=nowhere: .*No such file'
	exits 2 rnicemu models --nic like=.
	contains "$output" 'Is a directory'
}
check 'a file that cannot be read is refused' unreadable_is_refused

finish
