/* Runs a file of SQL in a database in memory, so that SQLite can be linked statically.
 * Usage: queries FILE. */
#include <sqlite3.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char text[1 << 16];
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    sqlite3 *database;
    if (!file || !fread(text, 1, sizeof text - 1, file) || sqlite3_open(":memory:", &database))
        return 2;
    int result = sqlite3_exec(database, text, NULL, NULL, NULL);
    sqlite3_close(database);
    return fclose(file) != 0 || result != SQLITE_OK;
}
