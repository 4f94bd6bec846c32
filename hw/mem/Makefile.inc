libnic_a_SOURCES += \
	hw/mem/mkey.c hw/mem/mkey.h \
	hw/mem/mkey_table.c \
	hw/mem/mtt.c hw/mem/mtt.h \
	hw/mem/sgl.c hw/mem/sgl.h
