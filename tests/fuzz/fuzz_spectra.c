/* GALAXEV's .ised and .ised_ASCII. */
#include <string.h>

#include "fuzz.h"
#include "galmap/sed/ssp.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = memcpy(calloc(size + 1, 1), bytes, size);
    struct ssp ssp = {};
    if (ssp_parse_bytes(&ssp, "input", text, size, &(struct error){}) && !(ssp.age[1] > ssp.age[0]))
        abort();
    ssp_free(&ssp);
    free(text);
    return 0;
}
