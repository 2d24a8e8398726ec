#include "galmap/stages/help.h"

#include "galmap/core/param_help.h"
#include "galmap/core/quantity.h"
#include "galmap/core/selection.h"
#include "galmap/fit/cell_prior.h"
#include "galmap/halo/definitions.h"
#include "galmap/halo/options.h"
#include "galmap/photometry/options.h"
#include "galmap/sed/filter.h"
#include "parameter_file.h"

void help_print_usage(const struct stage *stage)
{
    if (stage) {
        printf("galmap %s: %s.\n\nKeys of the `%s` section:\n", stage->name, stage->summary,
               stage->name);
        params_print_help(stage->block, stdout);
        return;
    }
    puts("Usage: [mpirun -np N] galmap STAGE PARAMS.yml [OPTION]...\n"
         "Paint galaxies onto dark matter halos, and measure galaxies from photometry.\n\n"
         "Stages:");
    for (const struct stage *const *listed = all_stages; *listed; listed++)
        printf("  %-12s%s\n", (*listed)->name, (*listed)->summary);
    puts("  run         Run every stage that has a section in the file, in the order above\n\n"
         "Options:\n"
         "  --set SECTION.KEY=VALUE  Override a parameter; may be repeated\n"
         "  --threads N              Threads per rank; by default, the cores divided among the "
         "ranks\n"
         "  --serial                 Run as one process without MPI, even inside an MPI job\n"
         "  --dry-run                Check the parameters and files, and estimate the cost\n"
         "  --resume                 Skip finished stages, and continue from a checkpoint\n"
         "  --help                   Show this or, after a stage, that stage's keys\n"
         "  --reference              Show every key and output column, as Markdown\n"
         "  --version                Show the version\n\n"
         "Top-level keys:");
    params_print_help(&job_options_block, stdout);
    puts("\nExit status:\n"
         "  0 done; 2 bad parameters or input; 3 stopped at a checkpoint; 1 anything else");
}

static const struct shared_block shared_blocks[] = {
    {"halos", &halo_options_block, "halos."},
    {"environment", &halo_environment_block, "environment."},
    {"history", &halo_history_block, "history."},
    {"filter", &filter_block, "filters.NAME."},
    {"photometry", &photometry_block, "photometry."},
    {"prior", &fit_prior_block, "prior."},
    {"range", &value_range_block, ""},
    {},
};

/* A section lists `quantities` from `first_name` to the start of the next section. */
static const struct column_section {
    const char *title;
    const struct quantity *quantities;
    const char *first_name;
} column_sections[] = {
    {"Halos", halo_quantities, "id"},
    {"Galaxy properties, in training and painted catalogues", halo_quantities, "gas_mass"},
    {"The spatial index `/Cells` of a catalogue", halo_quantities, "Counts"},
    {"Painted catalogues", galaxy_quantities, "flags"},
    {"Forests: test scores", galaxy_quantities, "rows"},
    {"Forests: the model", galaxy_quantities, "trend"},
    {"Correlation functions", clustering_quantities, "bin_edges"},
    {"Light cones", lightcone_quantities, "id"},
    {"Libraries", model_quantities, "Redshifts"},
    {"Synthetic surveys", model_quantities, "id"},
    {"Fitted properties", property_quantities, "id"},
    {"Posteriors of single galaxies, in `/Details`", property_quantities, "row"},
    {"Fit statistics and calibrations", property_quantities, "galaxies"},
    {"Maps", property_quantities, "colour"},
    {},
};

static void print_column_section(const struct column_section *section)
{
    const struct column_section *next = section + 1;
    const struct quantity *end =
        next->title ? quantity_get(next->quantities, next->first_name) : nullptr;
    printf("\n### %s\n\n| Name | Type | Unit | Meaning |\n|---|---|---|---|\n", section->title);
    for (const struct quantity *quantity = quantity_get(section->quantities, section->first_name);
         quantity->name && quantity != end; quantity++)
        printf("| `%s` | %s | %s | %s |\n", quantity->name, type_get_name(quantity->type),
               quantity->unit_text ? quantity->unit_text : unit_get_info(quantity->unit)->symbol,
               quantity->description);
}

static void print_reference_introduction()
{
    fputs("# Reference\n\n"
          "This page lists every key of a parameter file and every output column. The\n"
          "[glossary](glossary.md) defines the terms. `make reference` generates the page.\n\n"
          "[Top level](#top-level)",
          stdout);
    for (const struct stage *const *listed = all_stages; *listed; listed++)
        printf(" | [`%s`](#%s)", (*listed)->name, (*listed)->name);
    puts(
        " | [Shared blocks](#shared-blocks) | [Columns](#columns)\n\n"
        "| Value | How to write it |\n|---|---|\n"
        "| names, numbers, integers, paths | A list, or a single value |\n"
        "| files | A path, a glob, or a list of them |\n"
        "| grid | A list, or `{min: 0, max: 2, count: 21}` with `spacing: linear` (the default) or "
        "`log` |\n"
        "| block | Nested keys: `stop.file` means `stop: {file: ...}` |\n"
        "| named blocks | Blocks under names that you choose, shown here as NAME |\n"
        "| Short form | A block's first values without their keys: `u: [f_u, e_u]` means "
        "`u: {flux: f_u, error: e_u}` |");
}

void help_print_reference()
{
    print_reference_introduction();
    puts("\n## Top level\n");
    params_print_markdown(&job_options_block, "", shared_blocks, stdout);
    for (const struct stage *const *listed = all_stages; *listed; listed++) {
        printf("\n## `%s`\n\n%s.\n\n", (*listed)->name, (*listed)->summary);
        params_print_markdown((*listed)->block, "", shared_blocks, stdout);
    }
    puts("\n## Shared blocks\n\nSeveral keys take each of these blocks.");
    for (const struct shared_block *shared = shared_blocks; shared->block; shared++) {
        printf("\n### `%s` block\n\n", shared->name);
        params_print_markdown(shared->block, shared->key_prefix, shared_blocks, stdout);
    }
    puts("\n## Columns\n\n"
         "Some columns get a suffix: a band (`f_u`, `rest_mag_V`) or an estimate\n"
         "(`stellar_mass_mean`, `redshift_p16`).");
    for (const struct column_section *section = column_sections; section->title; section++)
        print_column_section(section);
}
