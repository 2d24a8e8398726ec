/* Two-column and EAZY filter curves. */
#include "fuzz.h"
#include "galmap/sed/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (int number = 0; number <= 2; number++) {
        struct filter_options options = {fuzz_write_file(bytes, size), number};
        struct filter_set filters = {};
        filter_set_read_files(nullptr, &filters,
                              &(struct block_list){1, &options, (const char *[]){"band"}},
                              &(struct error){});
        filter_set_free(&filters);
    }
    return 0;
}
