/* One thread compares one point with every neuron, summing in the same order as nearest.c. */
#include "galmap/kernels/som/gpu.h"

#include <math.h>
#include <stdint.h>

#include "simd/launch.cuh"

constexpr int NEURONS_PER_STEP = 8; /* to reuse the loads of the point */

static __global__ void find_nearest_neurons(gpu_nearest_plan plan)
{
    size_t row = get_global_thread_index(), stride = plan.point_count;
    if (row >= plan.point_count)
        return;
    const float *point = plan.points + row;
    int32_t excluded_neuron = plan.excluded_neurons ? plan.excluded_neurons[row] : -1;

    float min_score = INFINITY;
    int32_t nearest = 0;
    for (int first = 0; first < plan.neuron_count; first += NEURONS_PER_STEP) {
        const float *neurons[NEURONS_PER_STEP];
        float scores[NEURONS_PER_STEP];
#pragma unroll
        for (int n = 0; n < NEURONS_PER_STEP; n++) {
            size_t index = first + n < plan.neuron_count ? first + n : first;
            neurons[n] = plan.neurons + index;
            scores[n] = neurons[n][plan.dimension_count * plan.neuron_stride];
        }
        for (int d = 0; d < plan.dimension_count; d++)
#pragma unroll
            for (int n = 0; n < NEURONS_PER_STEP; n++)
                scores[n] = fmaf(-point[d * stride], neurons[n][d * plan.neuron_stride], scores[n]);
#pragma unroll
        for (int n = 0; n < NEURONS_PER_STEP; n++)
            if (scores[n] < min_score && first + n < plan.neuron_count &&
                first + n != excluded_neuron) {
                min_score = scores[n];
                nearest = first + n;
            }
    }
    plan.nearest[row] = nearest;
}

int gpu_launch_nearest(const gpu_nearest_plan *plan, void *stream)
{
    return launch_kernel(find_nearest_neurons, get_launch_config(plan->point_count, stream), *plan);
}
