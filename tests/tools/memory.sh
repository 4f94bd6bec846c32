#!/bin/bash
# rnicemu pgsz, models --ulp, the memory keys of --nic, and the example program.

# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

# prints STATUS REGEX ARGUMENT...
prints() {
	exits "$1" rnicemu "${@:3}"
	contains "$output" "$2"
}

two_runs=(0x40000000 2M 0x80000000+64K 0x90010000:496)
check 'pgsz chooses the page' prints 0 '^2 +64 KiB +32 +0$' pgsz "${two_runs[@]}"
check 'pgsz names the run and the bit' prints 0 'run 1 starts at IOVA 0x40010000.*bit 16' \
	pgsz "${two_runs[@]}"
check 'pgsz counts what the 2019 form misplaces' prints 0 '^2 +2 MiB +1 +496$' \
	pgsz --form 2019 "${two_runs[@]}"
check 'pgsz prints JSON' prints 0 '"page_size": 65536' pgsz --json "${two_runs[@]}"
check 'pgsz takes the bitmap of a NIC' prints 0 '^1 +128 MiB +8 ' \
	pgsz --nic hns 0x40000000 1G 0x80000000+1G
check 'pgsz takes an IOVA' prints 0 '^1 +4 KiB +512 ' \
	pgsz --iova 0x40001000 0x40000000 2M 0x80000000+2M
check 'pgsz cuts entries at max_segment' prints 0 '^64 +1 GiB +1 ' \
	pgsz --page-sizes 4K:2M:1G --max-segment 64K 0x40000000 4M 0x80000000+4M

scatterlist_is_printed() {
	local layout=(--scatterlist --max-segment 64K 0x40000100 104K 0x80000000:25 0x90019000:2)
	exits 0 rnicemu pgsz "${layout[@]}"
	equal "$(head -n 4 <<<"$output" | tr -s ' ')" 'ENTRY RUN IOVA PA LENGTH
0 0 0x40000100 0x80000100 65280
1 0 0x40010000 0x80010000 36864
2 1 0x40019000 0x90019000 4352'
	contains "$output" '^3 +4 KiB +27 +0$'
	prints 0 '"pa": "0x90019000"' pgsz --json "${layout[@]}"
	prints 2 'this one has 524288' pgsz --scatterlist --max-segment 4K 0 2G 0+2G
}
check 'pgsz prints the scatterlist' scatterlist_is_printed
check 'pgsz fails when no size fits' prints 1 'no page size fits' \
	pgsz --page-sizes 2M 0x40000000 8K 0x10000:1 0x30000:1
check 'pgsz refuses too few pages' prints 2 'touches 2 pages, and the runs hold 1' \
	pgsz 0x40000001 4K 0x10000:1
check 'pgsz refuses too many pages' prints 2 "'0x10000:2' goes past" pgsz 0x40000000 4K 0x10000:2
check 'pgsz refuses half a page' prints 2 "'0x10800:1' is not made of whole" pgsz 0 4K 0x10800:1
check 'pgsz refuses a run with no size' prints 2 "not '0x10000'" pgsz 0 4K 0x10000
check 'pgsz refuses a boundless region' prints 2 "not '100T'" pgsz 0 100T 0+100T

for setting in pages=3M pages=2G max_segment=4095 max_segment=4G page_sizes=4K: page_sizes=2K \
	page_sizes=0x800 memlock=none mtt_entries=0 page_list=mlx6 page_list=4294967296 fmr_pages=0 \
	fmr_pages=1048577; do
	check "$setting is refused" prints 2 "${setting%=*} (is '${setting#*=}', but must be|needs a value)" run --nic "mlx5,$setting" true
done

# The columns are iSER's default and most, SRP, NVMe, rw, and xprtrdma's I/O, depth and segments.
while read -r name expected; do
	check "models --ulp has $name" prints 0 "^$name .* ${expected// / +}\$" models --ulp
done <<'END'
connectx5 512 KiB 16 MiB 2 MiB 1 MiB 1 MiB 1 MiB 30 11
rxe 512 KiB 2044 KiB 2 MiB 1 MiB 1 MiB 1 MiB 32 11
mlx4 512 KiB 2040 KiB 2044 KiB 1 MiB 1 MiB 1 MiB 30 11
cxgb4 508 KiB 508 KiB 512 KiB 508 KiB 512 KiB 1 MiB 128 5
cxgb3 36 KiB 36 KiB 40 KiB 36 KiB 40 KiB - 10 16
usnic - - - - - - - -
END
check 'models --ulp follows --nic' prints 0 ' 508 KiB +508 KiB .* 128 +5$' \
	models --ulp --nic mlx5,page_list=128,max_sge_rd=1

# The I/O has 1008 aligned pages, then a gap and 17 more.
example_takes() {
	start_daemon --nic "$1" --strict
	exits 0 emulated "$(dirname "$(command -v rnicemu)")/examples/scattered_io"
	contains "$output" ": $2 MRs\$"
	contains "$output" 'every byte arrived'
}
check 'the example takes 3 MRs on mlx5' example_takes mlx5 3
check 'the example takes 9 MRs of 128 pages on hns' example_takes hns,page_list=cxgb4 9
check 'the example takes 103 MRs of 10 pages' example_takes mlx5,page_list=cxgb3 103

finish
