// An hls::stream that blocks when it is full or empty, as a FIFO in hardware does.
#pragma once
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace hls {

template <typename T> class stream {
    std::deque<T> words;
    std::mutex mutex;
    std::condition_variable changed;

    template <typename Ready> void await(std::unique_lock<std::mutex> &lock, Ready ready) {
        if (changed.wait_for(lock, std::chrono::seconds(5), ready)) return;
        std::puts("DEADLOCK");
        std::fflush(stdout);
        std::_Exit(3);
    }

  public:
    size_t depth = -1;

    explicit stream(const char *) {}

    T read() {
        std::unique_lock<std::mutex> lock(mutex);
        await(lock, [this] { return !words.empty(); });
        const T word = words.front();
        words.pop_front();
        changed.notify_all();
        return word;
    }

    void write(const T &word) {
        std::unique_lock<std::mutex> lock(mutex);
        await(lock, [this] { return words.size() < depth; });
        words.push_back(word);
        changed.notify_all();
    }
};

} // namespace hls
