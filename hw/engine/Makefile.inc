libnic_a_SOURCES += \
	hw/engine/engine.h \
	hw/engine/finding.c hw/engine/finding.h \
	hw/engine/pci_functions.c \
	hw/engine/ring.c hw/engine/ring.h \
	hw/engine/vendors.h
