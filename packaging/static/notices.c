/* `--licenses` prints the notices of the libraries, which thus go wherever the file is copied. */
#include "wrap.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv);
WRAP(main);

static const char NOTICES[] =
#include "notices.inc"
    ;

int wrapped_main(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], "--licenses") != 0)
        return real_main(argc, argv);
    return fputs(NOTICES, stdout) >= 0 && fflush(stdout) == 0 ? 0 : 2;
}
