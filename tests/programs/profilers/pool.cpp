// libstdc++ keeps a block for exceptions, until it is asked to release that.
int main()
{
    delete new int;
}
