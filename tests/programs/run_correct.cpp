/* Loses nothing, though most of what it holds at the end it holds by an interior pointer. */
#include <chrono>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

struct Named {
    virtual ~Named() = default;
    std::string name = std::string(100, 'n');
};

struct Sized {
    virtual ~Sized() = default;
    std::vector<int> sizes = std::vector<int>(50);
};

struct Both : Named, Sized {
};

struct alignas(64) Wide {
    std::string text = std::string(100, 'w');
};

Sized *second_base;
Named *with_cookie;
Wide *with_wide_cookie;
std::map<std::string, std::shared_ptr<Sized>> *registry;
thread_local std::vector<char> scratch;

int main()
{
    second_base = new Both;
    with_cookie = new Named[3];
    with_wide_cookie = new Wide[3];
    registry = new std::map<std::string, std::shared_ptr<Sized>>{{"a", std::make_shared<Both>()}};
    std::thread([] { scratch.resize(100); }).join();
    std::promise<void> started;
    std::thread([&started] {
        auto held = std::make_unique<Both>();
        scratch.resize(200);
        started.set_value();
        std::this_thread::sleep_for(std::chrono::hours(1));
        std::cout << held->name;
    }).detach();
    started.get_future().wait();
    std::cout << "done" << std::endl;
}
