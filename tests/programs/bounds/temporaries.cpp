// Correct code in which temporaries share the slots of arrays, and exceptions rewrite frames.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#define APART __attribute__((noinline))

static volatile int fifteen = 15;

APART static void show(const std::string &text)
{
    if (text.size() == 99)
        std::puts(text.c_str());
}

APART static void string_before_array()
{
    char name[20];
    show(std::string("abcdefghijklmnopqrstuvwxyz", fifteen));
    std::snprintf(name, sizeof name, "%d", fifteen);
    show(name);
}

APART static void fail_if(bool condition)
{
    char reason[24] = "expected";
    if (condition)
        throw std::string(reason);
}

APART static void ends_in_calls_that_may_throw()
{
    std::string guard = "has a destructor";
    int a[16] = {}, b[16] = {}, c[16] = {};
    std::string row[3] = {"x", "y", "z"};
    for (int i = 0; i < 16; i++)
        a[i] = b[i] = c[i] = i * 7 % fifteen;
    std::sort(b, b + 16);
    std::copy_backward(a, a + fifteen, c + 16);
    std::reverse(a, a + 16);
    int *current = a;
    for (int i = 0; i < 6; i++) {
        try {
            current = i % 2 ? b : c;
            fail_if(i % 3);
            current = a;
        } catch (const std::string &reason) {
            show(reason);
        }
        current[fifteen] = i;
    }
    for (const std::string &text : {row[0], row[1], guard})
        show(text + char(a[15] + b[15] + c[15]));
}

int main()
{
    string_before_array();
    ends_in_calls_that_may_throw();
    std::puts("done");
}
