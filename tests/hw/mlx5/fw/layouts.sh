#!/bin/bash
# Holds the firmware's opcodes and field offsets against mlx5_ifc.h of Debian's linux-source.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../../../support/tap.sh"

source_tree=$(realpath "$(dirname "$0")/../../../..")
# Later releases rename fields, and widen some into reserved bits.
release=linux-source-6.1

layouts_are_linuxs() {
	local archive=/usr/src/$release.tar.xz name=$release/include/linux/mlx5

	[[ -f $archive ]] || skip "the package $release is not installed"
	need cc xz
	# xz gets a SIGPIPE when tar has found both files.
	xz -T0 -dc "$archive" |
		tar -x --occurrence --strip-components=4 "$name"/mlx5_ifc{,_fpga}.h || [[ -s mlx5_ifc.h ]]
	cat >compare.c <<-'END'
		#include <linux/types.h>
		#include <stddef.h>
		#define BIT(n) (1UL << (n))
		#define BIT_ULL(n) (1ULL << (n))
		typedef unsigned char u8;
		#include "mlx5_ifc.h"

		/* Each byte of these structs stands for one bit. */
		#define BITS(layout) struct mlx5_ifc_##layout##_bits
		#define SAME(theirs, ours, what) _Static_assert((theirs) == (ours), what);
		#define LAYOUT(layout, bits) SAME(sizeof(BITS(layout)), bits, #layout)
		#define LIST(layout, name, offset) SAME(offsetof(BITS(layout), name), offset, #layout "." #name)
		#define FIELD(layout, name, offset, bits) \
			LIST(layout, name, offset) SAME(sizeof(((BITS(layout) *)0)->name), bits, #layout "." #name)
		#define COMMAND(name, opcode, layout, handler, stage) SAME(MLX5_CMD_OP_##name, opcode, #name)
		#include "hw/mlx5/fw/commands.def"
		#include "hw/mlx5/fw/layouts.def"
	END
	cc -fsyntax-only -I"$source_tree" compare.c
}
check "every opcode, size and field is as in Linux's mlx5_ifc.h" layouts_are_linuxs

finish
