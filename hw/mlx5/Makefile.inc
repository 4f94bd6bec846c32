libnic_a_SOURCES += \
	hw/mlx5/cqe.c \
	hw/mlx5/decode.h \
	hw/mlx5/doorbells.c \
	hw/mlx5/engine.c \
	hw/mlx5/fences.c \
	hw/mlx5/models.c \
	hw/mlx5/queues.c hw/mlx5/queues.h \
	hw/mlx5/recv.c \
	hw/mlx5/rings.h \
	hw/mlx5/send.c \
	hw/mlx5/strict.c \
	hw/mlx5/umr.c \
	hw/mlx5/wqe.c hw/mlx5/wqe.h
