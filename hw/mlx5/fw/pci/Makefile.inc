libnic_a_SOURCES += \
	hw/mlx5/fw/pci/command_queue.c \
	hw/mlx5/fw/pci/command_queue.h \
	hw/mlx5/fw/pci/function.c \
	hw/mlx5/fw/pci/function.h
