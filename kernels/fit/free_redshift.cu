/* The scratch layout and the launch sequences of the free-redshift fit. */
#include "free_redshift.cuh"

#include "free_redshift_percentiles.cuh"
#include "free_redshift_quadrature.cuh"
#include "free_redshift_resampling.cuh"

/* This many bisections reduce an initial interval to single steps. */
constexpr int BISECTION_COUNT = 3;
static_assert(1 << BISECTION_COUNT == FIT_MAX_SLICE_STEP);
/* A new best slice, or a lower total weight, can reopen an interval. The CPU then continues until
 * no interval changes, but the number of launches must be known in advance. */
constexpr int EXTRA_REFINEMENT_COUNT = 3;

/* Divides `scratch`, which may be nullptr, and sets *size to the bytes used. */
static free_search create_search(const gpu_free_plan &plan, const gpu_fit_rows &rows, void *scratch,
                                 size_t *size)
{
    const size_t slice_count = plan.index.slice_count;
    /* Resampling keeps at most one slice more than expected, and rounding may add another. */
    const int max_sampled_slice_count = plan.sample_count / MIN_SAMPLES_PER_SLICE + 2;
    free_search search = {plan, rows};
    if (plan.index.property_count > 0)
        search.sample_capacity = (plan.sample_count + 2 * MIN_SAMPLES_PER_SLICE +
                                  max_sampled_slice_count * EXTRA_SAMPLES_PER_SLICE + 15) /
                                 16 * 16;
    *size = 0;
    auto reserve = [&]<class Element>(Element *&array, size_t count) {
        array = (Element *)((uintptr_t)scratch + *size);
        *size += (count * sizeof(Element) + 15) / 16 * 16;
    };
    reserve(search.states, rows.capacity * slice_count);
    reserve(search.weights, rows.capacity * slice_count);
    reserve(search.flux_changes, rows.capacity * slice_count);
    reserve(search.steps, rows.capacity * slice_count);
    reserve(search.is_converged, rows.capacity);
    reserve(search.draws, rows.capacity * search.sample_capacity);
    reserve(search.intervals, rows.capacity * search.sample_capacity);
    reserve(search.band_weights, rows.capacity * plan.index.band_count);
    reserve(search.lists.positions, rows.capacity * slice_count);
    reserve(search.lists.counts, 2 * slice_count);
    search.lists.cursors =
        (uint32_t *)((uintptr_t)search.lists.counts + slice_count * sizeof(uint32_t));
    return search;
}

size_t gpu_free_get_scratch_size(const gpu_free_plan *plan, size_t row_capacity)
{
    size_t size;
    create_search(*plan, {row_capacity}, nullptr, &size);
    return size;
}

/* Enqueues steps until one fails. */
struct launch_sequence {
    free_search search;
    void *stream;
    int status = cudaSuccess;

    launch_sequence(const gpu_free_plan &plan, const gpu_fit_rows &rows, void *scratch, void *queue)
        : stream(queue)
    {
        size_t size;
        search = create_search(plan, rows, scratch, &size);
    }
    void clear_counters(uint32_t *counters, size_t array_count)
    {
        const size_t size = array_count * search.plan.index.slice_count * sizeof *counters;
        status = status ? status : cudaMemsetAsync(counters, 0, size, (cudaStream_t)stream);
    }
    template <class Function, class... Arguments> void run_rows(Arguments... arguments)
    {
        status = status ? status : launch_row_kernel<Function>(search, stream, arguments...);
    }
    template <class Function, class... Arguments> void fill_lists(Arguments... arguments)
    {
        clear_counters(search.lists.counts, 2);
        run_rows<Function>(arguments...);
    }
    void run_slices(slice_task task)
    {
        status = status ? status : launch_slice_task(task, search, stream);
    }
};

int gpu_launch_free_search(const gpu_free_plan *plan, const gpu_fit_rows *rows, void *scratch,
                           void *stream)
{
    launch_sequence sequence(*plan, *rows, scratch, stream);
    sequence.fill_lists<init_search>();
    sequence.run_slices(slice_task::DESCEND);
    sequence.fill_lists<list_initial_nodes>();
    sequence.run_slices(slice_task::SCAN);
    const int refinement_count =
        BISECTION_COUNT + (plan->max_slice_step > 1 ? EXTRA_REFINEMENT_COUNT : 0);
    for (int i = 0; i < refinement_count; i++) {
        sequence.fill_lists<refine_quadrature>();
        sequence.run_slices(slice_task::SCAN);
    }
    sequence.run_rows<finalise_search>();
    return sequence.status;
}

int gpu_launch_free_percentiles(const gpu_free_plan *plan, const gpu_fit_rows *rows,
                                bool *is_replaced, void *scratch, void *stream)
{
    launch_sequence sequence(*plan, *rows, scratch, stream);
    if (is_replaced) {
        sequence.fill_lists<list_mixture_slices>(is_replaced);
        sequence.run_slices(slice_task::DESCEND);
        sequence.clear_counters(sequence.search.lists.cursors, 1);
        sequence.run_slices(slice_task::SCAN);
        sequence.run_rows<finalise_mixture>(is_replaced);
    }
    sequence.fill_lists<list_sampled_slices>();
    sequence.run_slices(slice_task::SAMPLE);
    sequence.run_rows<write_percentiles>();
    return sequence.status;
}
