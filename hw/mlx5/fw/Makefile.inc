libnic_a_SOURCES += \
	hw/mlx5/fw/caps.c \
	hw/mlx5/fw/commands.c \
	hw/mlx5/fw/commands.def \
	hw/mlx5/fw/commands.h \
	hw/mlx5/fw/cq.c \
	hw/mlx5/fw/dct.c \
	hw/mlx5/fw/domains.c \
	hw/mlx5/fw/eq.c \
	hw/mlx5/fw/eqe.h \
	hw/mlx5/fw/events.c \
	hw/mlx5/fw/faults.c \
	hw/mlx5/fw/firmware.c \
	hw/mlx5/fw/firmware.h \
	hw/mlx5/fw/hca.c \
	hw/mlx5/fw/ifc.h \
	hw/mlx5/fw/layouts.def \
	hw/mlx5/fw/leaks.c \
	hw/mlx5/fw/memory.c \
	hw/mlx5/fw/memory.h \
	hw/mlx5/fw/mkey.c \
	hw/mlx5/fw/objects.c \
	hw/mlx5/fw/objects.h \
	hw/mlx5/fw/qp.c \
	hw/mlx5/fw/qp_states.c \
	hw/mlx5/fw/srq.c \
	hw/mlx5/fw/state.h
