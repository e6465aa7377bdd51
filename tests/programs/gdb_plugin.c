/* A library that gdb_cases.c loads late. */
__thread int t_plugin = 1;

int plugin_entry(int number)
{
    t_plugin += number;
    return 2 * t_plugin; /* returns */
}
