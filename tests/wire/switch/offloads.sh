#!/bin/bash
# Checksum insertion, receive checksums and TCP segmentation, with tshark as the judge.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../support/tap.sh"

send_frames=$(dirname "$(command -v rnicemu)")/tests/wire/switch/send_frames
macs=020000000002020000000001

# Each of these prints hexadecimal. The checksums are wrong, as a driver leaves them.
payload() {
	head -c "$1" <(seq 100000) | od -An -v -tx1 | tr -d ' \n'
}

# tcp FLAGS SIZE: with a timestamp option, and a sequence number that is about to wrap.
tcp() {
	echo "9c409c41fffffc000000000180${1}2000dead00000101080a0000000100000002$(payload "$2")"
}

udp() {
	printf '9c409c41%04xdead%s' $((8 + $1)) "$(payload "$1")"
}

# ipv4 PROTOCOL PAYLOAD [OPTIONS], ipv6 NEXT_HEADER PAYLOAD: from the Ethertype on.
ipv4() {
	local options=${3:-}
	printf '08004%x00%04xfffe400040%sdeadc0000201c0000202%s%s' $((5 + ${#options} / 8)) \
		$((20 + (${#options} + ${#2}) / 2)) "$1" "$options" "$2"
}

ipv6() {
	printf '86dd60000000%04x%s4020010db8%024x20010db8%024x%s' $((${#2} / 2)) "$1" 1 2 "$2"
}

decode() {
	local field fields=()
	for field; do
		fields+=(-e "$field")
	done
	tshark -r out.pcap -o ip.check_checksum:TRUE -o tcp.check_checksum:TRUE \
		-o udp.check_checksum:TRUE -T fields "${fields[@]}" 2>tshark.err || fail "$(<tshark.err)"
}

# Prints each frame's size and two verdicts, as send_frames does. IPv6 has no checksum to be wrong.
verdicts() {
	decode frame.len ip.checksum.status tcp.checksum.status udp.checksum.status |
		awk -F '\t' -v OFS='\t' '{ print $1, $2 == "" ? 1 : $2, $3 $4 }'
}

checksums_agree_with_tshark() {
	local frames frame insert
	need tshark
	frames=(
		"$(ipv4 06 "$(tcp 18 1001)")"
		"$(ipv4 06 "$(tcp 10 0)" 01010100)"
		"$(ipv4 11 "$(udp 3)")a5a5a5a5a5a5"
		"81006005$(ipv4 11 "$(udp 1472)")"
		"$(ipv6 06 "$(tcp 18 777)")"
		"$(ipv6 11 "$(udp 1)")"
		"$(ipv6 3c "1100010400000000$(udp 20)")"
	)
	for insert in 0 1; do
		for frame in "${frames[@]}"; do
			echo "$insert 0 $macs$frame"
		done
	done | "$send_frames" out.pcap >received
	equal "$(cut -f 1-3 received)" "$(verdicts)"
	equal "$(cut -f 2,3 received | tr -d '\t' | xargs)" '00 00 00 00 10 10 10 11 11 11 11 11 11 11'
}

# The example of RFC 1071, section 3, sums to ddf2. It follows an IPv4 header that sums to ffff.
receive_sum_covers_the_ip_packet_alone() {
	local packet=08004500001c0000400040fdb5e1c0000201c00002020001f203f4f5f6f7
	printf '0 0 %s\n' "$macs$packet" "${macs}81000005${packet}a5a5" | "$send_frames" out.pcap >received
	equal "$(cut -f 2,4 received | xargs)" '1 ddf2 1 ddf2'
}

# segments FAMILY SIZE MSS: the frame has CWR, PSH and FIN set.
segments() {
	local size=$2 mss=$3 count=$((($2 + $3 - 1) / $3)) i flags id='' rows expected=''
	need tshark
	echo "0 $mss $macs$("$1" 06 "$(tcp 99 "$size")")" | "$send_frames" out.pcap >received
	for ((i = 0; i < count; i++)); do
		flags=$((0x10 | (i == 0) * 0x80 | (i == count - 1) * 0x09))
		[[ $1 == ipv6 ]] || printf -v id '0x%04x\t1' $(((0xfffe + i) & 0xffff))
		expected+=$(printf '%s\t%d\t0x%04x\t1\t%d' "${id:-$'\t'}" $(((0xfffffc00 + i * mss) & 0xffffffff)) \
			"$flags" $((i < count - 1 ? mss : size - i * mss)))$'\n'
	done
	rows=$(decode ip.id ip.checksum.status tcp.seq_raw tcp.flags tcp.checksum.status tcp.len tcp.payload)
	equal "$(cut -f 1-6 <<<"$rows")"$'\n' "$expected"
	equal "$(cut -f 7 <<<"$rows" | tr -d ':\n')" "$(payload "$size")"
	equal "$(grep -c $'\t1\t1\t' received)" "$count"
}

check 'inserted and received checksums agree with tshark' checksums_agree_with_tshark
check 'the receive sum covers the IP packet alone' receive_sum_covers_the_ip_packet_alone
check 'a large TCP frame over IPv4 is segmented' segments ipv4 65001 1448
check 'a large TCP frame over IPv6 is segmented' segments ipv6 7000 100
finish
