// Owners that point past a header. In an untouched process only the rounded size of each block is
// known.
#include <string>

#include "evidence.h"

template <int Bytes> struct Element {
    char bytes[Bytes];
    ~Element()
    {
        sink = this;
    }
};

void *owners[400];

int main()
{
    void **next = owners;
    for (size_t count : {1, 2, 3, 5, 7, 11, 100, 1001, 50001}) {
        *next++ = new Element<3>[count]();
        *next++ = new Element<24>[count]();
        *next++ = new std::string(count, 'x');
        size_t *sized = static_cast<size_t *>(calloc(1, 8 + 3 * count));
        *sized = 3 * count;
        *next++ = sized + 1;
    }
    lose();
    finish();
}
