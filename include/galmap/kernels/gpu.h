/* The interface between CUDA kernels and the code that schedules them. */
#pragma once

#include <stddef.h>

/* Prefixes the declaration of a launcher: a function in a .cu file that enqueues kernels on a
 * stream and returns a cudaError_t. The symbol is weak, so that a build without CUDA links; no
 * device can be opened in such a build. A weak reference does not extract a member from a static
 * library, so CUDA objects must be linked directly. */
#ifdef __cplusplus
#define GPU_LAUNCHER extern "C"
#else
#define GPU_LAUNCHER [[gnu::weak]]
#endif

/* Checks that the program contains a kernel image for the current GPU. */
GPU_LAUNCHER int gpu_launch_probe();
