/* dowse demangle */
#include "cli/options.h"
#include "sym/demangler.h"

static int demangle_main(int argc, char **argv)
{
    bool explain = false, in_haskell = false;
    const struct cli_option options[] = {
        {"--explain", "Say what each name that a compiler made stands for", .flag = &explain},
        {"--haskell", "Also decode Haskell names that could be C's, such as DB_open_info",
         .flag = &in_haskell},
        {0}};
    options_parse(&demangle_command, argc, argv, options);
    return cli_finish(demangler_serve(argv + optind, explain, in_haskell));
}

const struct command demangle_command = {
    .name = "demangle",
    .summary = "Decode the symbols of C++, Rust and Haskell",
    .help = "Usage: dowse demangle [OPTIONS] [NAME...]\n\n"
            "Decodes each NAME. With none, copies standard input with its symbols decoded and\n"
            "all other text as it was.\n",
    .examples = "  nm server | dowse demangle\n"
                "  dowse demangle --explain GHCziBase_zdszddmmin_info parse.isra.0.cold\n",
    .main = demangle_main,
};
