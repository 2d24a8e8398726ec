/* Synthetic halos in the text formats of Rockstar and Consistent Trees. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/halo/source.h"
#include "galmap/io/temporary_file.h"
#include "galmap/parallel/comm.h"
#include "halo_output.h"

constexpr int MAX_LINE_SIZE = 1024;
constexpr int MAX_BRANCH_COUNT = 32; /* per snapshot of a tree */

constexpr float FIRST_SCALE = 0.1f;
constexpr float MERGER_PROBABILITY = 0.4f; /* per snapshot */

/* Numbers are formatted by hand, which is ten times faster than printf. They need no capacity
 * check, because end_line and append_text leave MAX_LINE_SIZE bytes free. */
struct text_buffer {
    char *text;
    size_t size, capacity;
};

static void reserve_bytes(struct text_buffer *buffer, size_t byte_count)
{
    if (buffer->size + byte_count > buffer->capacity)
        RESIZE(buffer->text, buffer->capacity = 2 * (buffer->size + byte_count));
}

static void append_text(struct text_buffer *buffer, const char *text, size_t size)
{
    reserve_bytes(buffer, size + MAX_LINE_SIZE);
    if (size > 0)
        memcpy(buffer->text + buffer->size, text, size);
    buffer->size += size;
}

/* Appends value / 10^decimal_count, then `terminator`. */
static void append_digits(struct text_buffer *buffer, int64_t value, int decimal_count,
                          char terminator)
{
    char digits[24];
    int digit_count = 0;
    for (uint64_t remainder = (uint64_t)llabs(value); remainder > 0 || digit_count <= decimal_count;
         remainder /= 10)
        digits[digit_count++] = (char)('0' + remainder % 10);
    char *cursor = buffer->text + buffer->size;
    if (value < 0)
        *cursor++ = '-';
    while (digit_count > 0) {
        if (digit_count == decimal_count)
            *cursor++ = '.';
        *cursor++ = digits[--digit_count];
    }
    *cursor++ = terminator;
    buffer->size = (size_t)(cursor - buffer->text);
}

static void append_integer(struct text_buffer *buffer, int64_t value)
{
    append_digits(buffer, value, 0, ' ');
}

static void append_fixed(struct text_buffer *buffer, double value, int decimal_count)
{
    static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5};
    append_digits(buffer, llrint(value * powers[decimal_count]), decimal_count, ' ');
}

/* As printf's %.4e, but without negative exponents. */
static void append_scientific(struct text_buffer *buffer, double value)
{
    int exponent = 0;
    for (; fabs(value) >= 9.99995e4; exponent += 4)
        value *= 1e-4;
    for (; fabs(value) >= 9.99995; exponent++)
        value *= 0.1;
    append_digits(buffer, llrint(value * 1e4), 4, 'e');
    buffer->text[buffer->size++] = '+';
    if (exponent < 10)
        buffer->text[buffer->size++] = '0';
    append_integer(buffer, exponent);
}

static void end_line(struct text_buffer *buffer)
{
    buffer->text[buffer->size - 1] = '\n';
    reserve_bytes(buffer, MAX_LINE_SIZE);
}

/* Appends x y z vx vy vz Jx Jy Jz Spin. J is along `axis`, for a halo of `mass` in Msun/h. */
static void append_phase_space(struct text_buffer *buffer, const struct mock_box *box,
                               const struct mock_halo *halo, const float axis[3], float mass)
{
    for (int i = 0; i < 3; i++)
        append_fixed(buffer, halo->position[i], 5);
    for (int i = 0; i < 3; i++)
        append_fixed(buffer, halo->velocity[i], 2);
    const double momentum = 1e-3 * mass * mock_compute_angular_momentum(box, halo->spin, mass) /
                            sqrtf(axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2]);
    for (int i = 0; i < 3; i++)
        append_scientific(buffer, momentum * axis[i]);
    append_fixed(buffer, halo->spin, 5);
}

static const char ROCKSTAR_COLUMNS[] =
    "#ID DescID Mvir Vmax Vrms Rvir Rs Np X Y Z VX VY VZ JX JY JZ Spin rs_klypin Mvir_all M200b "
    "M200c M500c M2500c Xoff Voff spin_bullock b_to_a c_to_a A[x] A[y] A[z] b_to_a(500c) "
    "c_to_a(500c) A[x](500c) A[y](500c) A[z](500c) T/|U| M_pe_Behroozi M_pe_Diemer PID";

struct text_format {
    const struct mock_box *box;
    int snapshot_count;
    void (*append_halo)(struct text_buffer *buffer, const struct text_format *format,
                        const struct mock_halo *halo);
};

/* Columns that galmap does not read are approximate; they give lines a realistic length. */
static void append_rockstar_halo(struct text_buffer *buffer, const struct text_format *format,
                                 const struct mock_halo *halo)
{
    static const float mass_ratios[] = {1.02f, 1.1f, 0.85f, 0.65f, 0.3f};
    const struct mock_deviates shape =
        mock_draw_deviates(format->box, MOCK_STREAM_SHAPE, halo->id, 0);
    append_integer(buffer, halo->id);
    append_integer(buffer, -1);
    append_scientific(buffer, halo->mass);
    append_fixed(buffer, halo->vmax, 2);
    append_fixed(buffer, halo->dispersion * sqrt(3), 2);
    append_fixed(buffer, halo->radius, 3);
    append_fixed(buffer, halo->radius / 10, 3);
    append_integer(buffer, llrint(halo->mass / format->box->particle_mass));
    append_phase_space(buffer, format->box, halo, shape.normal, halo->mass);
    append_fixed(buffer, halo->radius / 10, 5);
    for (size_t i = 0; i < COUNT_OF(mass_ratios); i++)
        append_scientific(buffer, halo->mass * mass_ratios[i]);
    append_fixed(buffer, 0.1 * halo->radius * shape.uniform[0], 5);
    append_fixed(buffer, 0.1 * halo->vmax * shape.uniform[1], 2);
    append_fixed(buffer, halo->spin, 5);
    for (int divisor = 1; divisor <= 2; divisor++) {
        append_fixed(buffer, 0.7 + 0.3 * shape.uniform[2] / divisor, 5);
        append_fixed(buffer, 0.4 + 0.3 * shape.uniform[3] / divisor, 5);
        for (int i = 0; i < 3; i++)
            append_fixed(buffer, 0.1 * halo->radius * shape.normal[i] / divisor, 5);
    }
    append_fixed(buffer, 0.55 + 0.05 * shape.normal[3], 4);
    append_scientific(buffer, 1.2 * halo->mass);
    append_scientific(buffer, 0.6 * halo->mass);
    append_integer(buffer, halo->host_id);
    end_line(buffer);
}

static const char TREE_COLUMNS[] =
    "#scale(0) id(1) desc_scale(2) desc_id(3) num_prog(4) pid(5) upid(6) desc_pid(7) phantom(8) "
    "sam_mvir(9) mvir(10) rvir(11) rs(12) vrms(13) mmp?(14) scale_of_last_MM(15) vmax(16) x(17) "
    "y(18) z(19) vx(20) vy(21) vz(22) Jx(23) Jy(24) Jz(25) Spin(26) Tree_root_ID(27) "
    "Orig_halo_ID(28) Snap_num(29)";

/* A merger tree branch. Its mass grows as exp(-growth_rate z) until peak_scale, then declines
 * exponentially in scale factor to last_mass at last_scale. */
struct branch {
    int64_t id, descendant_id; /* of its node at the current snapshot */
    bool is_main_progenitor;
    float peak_mass, peak_scale, last_mass, last_scale, growth_rate;
};

static float compute_branch_mass(const struct branch *branch, float scale)
{
    if (scale <= branch->peak_scale)
        return branch->peak_mass * expf(branch->growth_rate * (1 / branch->peak_scale - 1 / scale));
    const float decline_fraction =
        (scale - branch->peak_scale) / (branch->last_scale - branch->peak_scale);
    return branch->peak_mass * powf(branch->last_mass / branch->peak_mass, decline_fraction);
}

static float get_scale_factor(const struct text_format *format, int snapshot)
{
    return 1 - (1 - FIRST_SCALE) * (float)(format->snapshot_count - 1 - snapshot) /
                   (float)(format->snapshot_count - 1);
}

static void append_node(struct text_buffer *buffer, const struct text_format *format,
                        const struct mock_halo *halo, const struct branch *branch, int snapshot,
                        int progenitor_count, const float axis[3])
{
    const bool is_root = branch->descendant_id < 0;
    const float scale = get_scale_factor(format, snapshot),
                total_mass = compute_branch_mass(branch, scale);
    const float size_ratio = cbrtf(total_mass / halo->mass);
    const float mass = format->box->is_hydro ? total_mass * (float)MOCK_DM_FRACTION : total_mass;
    /* A branch's scale factors are relative to the box's. */
    append_fixed(buffer, scale / format->box->expansion, 5);
    append_integer(buffer, branch->id);
    append_fixed(buffer,
                 is_root ? 0 : get_scale_factor(format, snapshot + 1) / format->box->expansion, 5);
    append_integer(buffer, branch->descendant_id);
    append_integer(buffer, progenitor_count);
    append_integer(buffer, is_root ? halo->host_id : -1);
    append_integer(buffer, is_root ? halo->host_id : -1);
    append_text(buffer, "-1 0 ", 5);
    append_scientific(buffer, mass);
    append_scientific(buffer, mass);
    append_fixed(buffer, halo->radius * size_ratio, 3);
    append_fixed(buffer, halo->radius * size_ratio / 10, 3);
    append_fixed(buffer, halo->dispersion * size_ratio * sqrt(3), 2);
    append_integer(buffer, branch->is_main_progenitor);
    append_fixed(buffer, 0, 5);
    append_fixed(buffer, halo->vmax * size_ratio, 2);
    append_phase_space(buffer, format->box, halo, axis, mass);
    append_integer(buffer, halo->id);
    append_integer(buffer, branch->id);
    append_integer(buffer, snapshot);
    end_line(buffer);
}

/* Draws a branch that merges into main_branch after `snapshot`; its mass is 0 if no merger occurs.
 */
static struct branch draw_secondary_branch(const struct text_format *format,
                                           const struct mock_halo *halo,
                                           const struct branch *main_branch, int snapshot)
{
    const struct mock_deviates deviates =
        mock_draw_deviates(format->box, MOCK_STREAM_TREE, halo->id, snapshot);
    const float ratio = MIN(0.03f * powf(deviates.uniform[1], -1.2f), 0.9f);
    const float scale = get_scale_factor(format, snapshot);
    const float mass = deviates.uniform[0] < MERGER_PROBABILITY
                           ? ratio * compute_branch_mass(main_branch, scale)
                           : 0;
    return (struct branch){.descendant_id = main_branch->id,
                           .peak_mass = mass,
                           .peak_scale = scale * (1 - 0.1f * deviates.uniform[2]) - 1e-3f,
                           .last_mass = 0.7f * mass,
                           .last_scale = scale,
                           .growth_rate = 2};
}

/* Appends nodes by descending snapshot. A branch ends when its mass falls below min_node_mass. */
static void append_tree(struct text_buffer *buffer, const struct text_format *format,
                        const struct mock_halo *halo)
{
    const struct mock_box *box = format->box;
    const struct mock_deviates shape = mock_draw_deviates(box, MOCK_STREAM_SHAPE, halo->id, 0);
    const float min_node_mass = 0.25f * (float)box->min_mass;
    const float growth_rate =
        0.8f * expf(-0.3f * halo->formation_deviate) * powf(halo->mass / 1e12f, 0.05f);
    struct branch branches[MAX_BRANCH_COUNT] = {
        {halo->id, -1, true, halo->peak_mass, halo->infall_scale, halo->mass, 1, growth_rate}};
    int64_t last_id = halo->id;
    append_text(buffer, "#tree ", 6);
    append_digits(buffer, halo->id, 0, '\n');

    for (int snapshot = format->snapshot_count - 1, branch_count = 1; branch_count > 0;
         snapshot--) {
        const float previous_scale = get_scale_factor(format, snapshot - 1);
        struct branch secondary = {};
        int next_branch_count = 0;
        for (int i = 0; i < branch_count; i++) {
            struct branch branch = branches[i];
            const bool has_progenitor =
                snapshot > 0 && compute_branch_mass(&branch, previous_scale) >= min_node_mass;
            if (has_progenitor && branch.last_scale == 1 && branch_count < MAX_BRANCH_COUNT)
                secondary = draw_secondary_branch(format, halo, &branch, snapshot - 1);
            const bool has_merger =
                secondary.descendant_id == branch.id && secondary.last_mass >= min_node_mass;
            append_node(buffer, format, halo, &branch, snapshot, has_progenitor + has_merger,
                        shape.normal);
            branch.descendant_id = branch.id;
            branch.is_main_progenitor = true;
            if (has_progenitor)
                branches[next_branch_count++] = branch;
        }
        if (secondary.last_mass >= min_node_mass)
            branches[next_branch_count++] = secondary;
        branch_count = next_branch_count;
        for (int i = 0; i < branch_count; i++)
            branches[i].id = last_id += box->halo_count;
    }
}

static void append_patch(struct text_buffer *buffer, const struct text_format *format,
                         int64_t patch)
{
    int64_t halo_count;
    AUTO_FREE struct mock_halo *halos = mock_generate_patch(format->box, patch, &halo_count);
    reserve_bytes(buffer, MAX_LINE_SIZE);
    for (int64_t i = 0; i < halo_count; i++)
        format->append_halo(buffer, format, &halos[i]);
}

/* Thread t formats patch first_patch + t in buffers[t]; all text is then joined in buffers[0]. */
static void format_patches(struct text_buffer *buffers, int thread_count,
                           const struct text_format *format, int64_t first_patch)
{
#pragma omp parallel for num_threads(thread_count)
    for (int thread = 0; thread < thread_count; thread++) {
        struct text_buffer buffer = buffers[thread]; /* a copy avoids false sharing */
        buffer.size = 0;
        if (first_patch + thread < format->box->patch_count)
            append_patch(&buffer, format, first_patch + thread);
        buffers[thread] = buffer;
    }
    for (int thread = 1; thread < thread_count; thread++)
        append_text(&buffers[0], buffers[thread].text, buffers[thread].size);
}

/* Each iteration formats one patch per thread of every rank, and appends them in patch order. */
static bool write_text_file(const struct context *context, const struct text_format *format,
                            const char *header, const char *path, struct error *error)
{
    const struct mock_box *box = format->box;
    AUTO_CLEANUP(temporary_file_free) struct temporary_file file = {};
    const size_t header_size = comm_is_root(context->comm) ? strlen(header) : 0;
    if (!temporary_file_create(context, &file, path, error) ||
        !temporary_file_append(&file, header, header_size, error))
        return false;

    const int thread_count = context->thread_count;
    const int64_t total_thread_count = comm_allreduce_sum(context->comm, thread_count);
    const int64_t rank_offset = comm_exscan_sum(context->comm, thread_count);
    struct text_buffer *buffers = NEW_ZEROED(struct text_buffer, thread_count);
    struct progress progress = progress_begin(context, path, "halos", box->halo_count);
    for (int64_t patch = 0; patch < box->patch_count; patch += total_thread_count) {
        format_patches(buffers, thread_count, format, patch + rank_offset);
        if (!temporary_file_append(&file, buffers[0].text, buffers[0].size, error))
            break;
        progress_update(&progress, mock_get_first_halo_id(box, patch));
    }
    for (int thread = 0; thread < thread_count; thread++)
        free(buffers[thread].text);
    free(buffers);
    if (error->status || !temporary_file_commit(&file, error))
        return false;
    progress_end(&progress);
    return true;
}

bool mock_write_rockstar(const struct context *context, const struct mock_box *box,
                         const char *path, struct error *error)
{
    AUTO_FREE char *header =
        string_format("%s\n#a = %f\n#Om = %f; Ol = %f; h = %f\n"
                      "#Particle mass: %.5e Msun/h\n#Box size: %f Mpc/h\n#%s\n",
                      ROCKSTAR_COLUMNS, 1 / (1 + box->redshift), MOCK_OMEGA_M, 1 - MOCK_OMEGA_M,
                      MOCK_H, box->particle_mass, box->size, HALO_SYNTHETIC_LABEL);
    const struct text_format format = {.box = box, .append_halo = append_rockstar_halo};
    return write_text_file(context, &format, header, path, error);
}

bool mock_write_merger_trees(const struct context *context, const struct mock_box *box,
                             int snapshot_count, const char *path, struct error *error)
{
    AUTO_FREE char *header = string_format("%s\n#Omega_M = %f; Omega_L = %f; h0 = %f\n"
                                           "#Full box size = %f Mpc/h\n#%s\n%" PRId64 "\n",
                                           TREE_COLUMNS, MOCK_OMEGA_M, 1 - MOCK_OMEGA_M, MOCK_H,
                                           box->size, HALO_SYNTHETIC_LABEL, box->halo_count);
    const struct text_format format = {box, snapshot_count, append_tree};
    return write_text_file(context, &format, header, path, error);
}
