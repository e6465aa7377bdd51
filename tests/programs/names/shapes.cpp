// Inlined methods and a lambda in a namespace, and overloads.
extern "C" int puts(const char *);

namespace geometry
{
template <class T> struct box {
    __attribute__((always_inline)) T area() const
    {
        return side * puts("area"); // in area
    }
    T side;
};

__attribute__((noinline)) int measure(int side)
{
    auto twice = [&]() __attribute__((always_inline))
    {
        return 2 * box<int>{side}.area(); // in the lambda
    };
    return twice() + 1; // in measure
}

__attribute__((noinline)) int measure(const char *text)
{
    return puts(text) + 1;
}
} // namespace geometry

int main(int argc, char **argv)
{
    return geometry::measure(argc) + geometry::measure(argv[0]);
}
