libnic_a_SOURCES += \
	hw/engine/engine.h
