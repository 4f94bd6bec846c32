#!/bin/bash
# For `make lint`, from the top of the source: includes run the way that docs/architecture.md says.
status=0

# forbid PATTERN FOLDER...: no file in the folders includes a header whose path starts like PATTERN.
forbid() {
	grep -rnP --include='*.[ch]' "^#include \"($1)" "${@:2}"
	(($? == 1)) || status=1
}

forbid 'tests/' tools emu verbs pci hw wire util
forbid 'tools/' emu verbs pci hw wire util
forbid 'emu/' verbs pci hw wire util
forbid 'verbs/' pci hw wire util
forbid 'pci/' verbs hw wire util
forbid 'hw/' wire util
forbid 'wire/' util
forbid 'hw/(core|mem|transport|fault|engine)/' tools emu verbs pci hw/*.h
forbid 'hw/mlx5/fw/(?!firmware.h|ifc.h)' tools verbs hw/*.h
forbid 'hw/mlx5/' emu pci hw/{core,mem,transport,fault,hns} verbs/hns
forbid 'hw/hns/' emu pci hw/{core,mem,transport,fault,mlx5} verbs/mlx5
((status == 0)) || echo 'These includes go against docs/architecture.md.' >&2
exit $status
