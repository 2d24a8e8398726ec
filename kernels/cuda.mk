# The GPU's kernels, built if NVCC names a compiler: `make NVCC=` omits them.
# CUDA_TARGETS lists the machine code and PTX to embed, and NVCCFLAGS is honoured.

NVCC ?= $(shell command -v nvcc)
CUDA_TARGETS ?= -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 \
                -gencode arch=compute_90,code=compute_90

GPU_HOST := src/device/gpu.c
GPU_KERNELS := $(wildcard kernels/*/*.cu)
SOURCES := $(filter-out $(GPU_HOST) src/device/gpu_absent.c,$(SOURCES))

ifeq ($(NVCC),)
GPU_OBJECTS := $(BUILD)/src/device/gpu_absent.c.o
else
GPU_OBJECTS := $(GPU_HOST:%=$(BUILD)/%.o) $(GPU_KERNELS:%=$(BUILD)/%.o)
# nvcc reports its include and library directories.
CUDA_DIRECTORIES := $(shell $(NVCC) --dryrun galmap.o 2>&1 | tr -d '"' | sed -n 's/^.\$$ \(INCLUDES\|LIBRARIES\)=//p')
LIBS := $(filter-out %/stubs,$(filter -L%,$(CUDA_DIRECTORIES))) -lcudart_static -ldl -lrt -lpthread $(LIBS)
$(GPU_HOST:%=$(BUILD)/%.o): COMPILE += $(patsubst -I%,-isystem %,$(filter -I%,$(CUDA_DIRECTORIES)))
endif

# Without contraction the GPU rounds as the CPU does. ptxas's report is kept for the tests.
# CUDA 13.0 predates GCC 16, which here compiles only the launches.
$(BUILD)/%.cu.o: %.cu $(BUILD)/options
	@mkdir -p $(@D)
	$(NVCC) -Iinclude -Ikernels $(CPPFLAGS) -std=c++20 -O3 -lineinfo --fmad=false $(CUDA_TARGETS) $(NVCCFLAGS) \
	    $(addprefix -Xcompiler=,$(SHARED_FLAGS)) -allow-unsupported-compiler -Xptxas -v -MMD -MP -c $< -o $@ \
	    2>$(@:.o=.log) || { cat $(@:.o=.log) >&2; false; }

# The same sources, run on the CPU by the tests' CUDA emulator.
EMULATOR_PROGRAMS := $(addprefix $(BUILD)/cuda-emulator/,galmap test_gpu test_api)
EMULATOR_OBJECTS := $(patsubst %,$(BUILD)/cuda-emulator/%.o,$(GPU_HOST) $(GPU_KERNELS)) \
                    $(patsubst %,$(BUILD)/%.o,$(wildcard tests/cuda_emulator/*.cpp))
$(BUILD)/cuda-emulator/%.c.o: %.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -Itests/cuda_emulator -c $< -o $@
$(BUILD)/cuda-emulator/%.cu.o: %.cu $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE_CXX) -Itests/cuda_emulator -march=native -ffp-contract=off -Wno-unknown-pragmas \
	    -x c++ -c $< -o $@

# PROGRAM names a galmap built elsewhere, for a host that cannot build one.
.PHONY: gpu-check
gpu-check: $(if $(PROGRAM),,$(BUILD)/galmap $(BUILD)/tests/test_gpu)
	scripts/gpu-check $(or $(PROGRAM),$< --unit-test $(BUILD)/tests/test_gpu)
