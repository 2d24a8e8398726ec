#include "simd/launch.cuh"

static __global__ void do_nothing()
{
}

int gpu_launch_probe()
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, do_nothing);
}
