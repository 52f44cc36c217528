// The little that differs between CUDA and HIP, and an array in GPU memory.
#pragma once

#include <stdexcept>
#include <vector>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

constexpr int kBlock = 256;

inline int blocks_for(int count) { return (count + kBlock - 1) / kBlock; }

inline void check(GPU(Error_t) status) {
  if (status != GPU(Success)) throw std::runtime_error(GPU(GetErrorString)(status));
}

template <typename T>
class GpuArray {
 public:
  explicit GpuArray(const std::vector<T>& values) : size_(values.size()) {
    check(GPU(Malloc)(&data_, size_ * sizeof(T)));
    check(GPU(Memcpy)(data_, values.data(), size_ * sizeof(T), GPU(MemcpyHostToDevice)));
  }
  GpuArray(const GpuArray&) = delete;
  GpuArray& operator=(const GpuArray&) = delete;
  ~GpuArray() { static_cast<void>(GPU(Free)(data_)); }

  T* data() const { return data_; }
  int size() const { return static_cast<int>(size_); }

  std::vector<T> to_host() const {
    std::vector<T> values(size_);
    check(GPU(Memcpy)(values.data(), data_, size_ * sizeof(T), GPU(MemcpyDeviceToHost)));
    return values;
  }

 private:
  size_t size_;
  T* data_ = nullptr;
};
