libnic_a_SOURCES += \
	pci/config_space.c pci/config_space.h \
	pci/connection.c \
	pci/device.c pci/device.h \
	pci/memory.c pci/memory.h \
	pci/protocol.h \
	pci/server.c pci/server.h
