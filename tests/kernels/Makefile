# Builds and runs tests/unit/kernels/test_kernel_*.c for one instruction set; see run-other-isas. It needs
# none of the library's dependencies, so nothing has to be cross-compiled but the kernels.

OUT := build/other-isas/$(ISA)
FLAGS := -std=gnu11 -O1 -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno -D_GNU_SOURCE \
	-Iinclude -Isrc -Itests/kernels -MMD

ifeq ($(ISA),neon)
CC := aarch64-linux-gnu-gcc
FLAGS += -DTEST_ONLY_ISA=TN_ISA_NEON
SETS := portable neon
LINK := -static
RUN := qemu-aarch64 -cpu max
else ifeq ($(ISA),avx512)
FLAGS += -DTEST_ONLY_ISA=TN_ISA_AVX512 -DTN_EMULATE_AVX512
SETS := portable avx2 avx512
else
$(error ISA is '$(ISA)', but must be neon or avx512)
endif

# The sets that are not under test are there only for their tables to link.
portable_FLAGS := -DTN_VEC_PORTABLE -DTN_NO_UNROLLING -O0
avx2_FLAGS := -DTN_VEC_AVX2 -mavx2 -mfma -mf16c -DTN_NO_UNROLLING -O0
avx512_FLAGS := -DTN_VEC_AVX512 -mavx2 -mfma -DTN_NO_UNROLLING
neon_FLAGS := -DTN_VEC_NEON

PLAIN := $(wildcard src/kernels/*.c) src/base/error.c src/base/pool.c src/base/text.c src/base/stop.c src/base/c_locale.c
SIMD := $(notdir $(wildcard src/kernels/simd/*.c))
OBJECTS := $(PLAIN:%.c=$(OUT)/%.o) $(foreach set,$(SETS),$(SIMD:%.c=$(OUT)/$(set)/%.o))
TESTS := $(patsubst tests/unit/kernels/%.c,%,$(wildcard tests/unit/kernels/test_kernel_*.c))

.PHONY: all $(TESTS)
all: $(TESTS)

$(TESTS): %: $(OUT)/tests/unit/kernels/%.o $(OBJECTS)
	$(CC) $(LINK) $^ -lm -pthread -o $(OUT)/$@
	echo "$(ISA): $@"
	$(RUN) $(OUT)/$@

$(OUT)/%.o: %.c
	mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

define kernel_set
$(OUT)/$(1)/%.o: src/kernels/simd/%.c
	mkdir -p $$(@D)
	$(CC) $(FLAGS) $($(1)_FLAGS) -c $$< -o $$@
endef
$(foreach set,$(SETS),$(eval $(call kernel_set,$(set))))

-include $(OBJECTS:.o=.d) $(TESTS:%=$(OUT)/tests/unit/kernels/%.d)
