libnic_a_SOURCES += \
	hw/engine/engine.h hw/engine/pci_functions.c
