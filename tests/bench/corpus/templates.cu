// The shape of a kernel library: one tiled kernel instantiated for many types, tiles and
// epilogues, and host code that registers, checks and tunes each instance.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <sstream>
#include <string>
#include <vector>

struct Identity {
  static constexpr const char* kName = "identity";
  template <class T>
  __host__ __device__ T operator()(T x) const {
    return x;
  }
};

struct Relu {
  static constexpr const char* kName = "relu";
  template <class T>
  __host__ __device__ T operator()(T x) const {
    return x > T(0) ? x : T(0);
  }
};

template <class T, int Tile, int PerThread, class Epilogue>
__global__ void gemm(const T* a, const T* b, T* c, int n) {
  __shared__ T tileA[Tile][Tile + 1];
  __shared__ T tileB[Tile][Tile + 1];
  const int row = blockIdx.y * Tile + threadIdx.y * PerThread;
  const int column = blockIdx.x * Tile + threadIdx.x;
  T sums[PerThread] = {};
  for (int base = 0; base < n; base += Tile) {
#pragma unroll
    for (int i = 0; i < PerThread; ++i) {
      const int y = threadIdx.y * PerThread + i;
      tileA[y][threadIdx.x] = a[(row + i) * n + base + threadIdx.x];
      tileB[y][threadIdx.x] = b[(base + y) * n + column];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Tile; ++k) {
#pragma unroll
      for (int i = 0; i < PerThread; ++i) {
        sums[i] += tileA[threadIdx.y * PerThread + i][k] * tileB[k][threadIdx.x];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < PerThread; ++i) c[(row + i) * n + column] = Epilogue{}(sums[i]);
}

using Registry = std::map<std::string, std::function<double(int)>>;

template <class T, int Tile, int PerThread, class Epilogue>
double largestError(int n) {
  std::mt19937 random(n);
  std::uniform_real_distribution<double> values(-4, 4);
  std::vector<T> a(n * n), b(n * n), c(n * n);
  std::generate(a.begin(), a.end(), [&] { return T(values(random)); });
  std::generate(b.begin(), b.end(), [&] { return T(values(random)); });
  const size_t bytes = a.size() * sizeof(T);
  T* device = nullptr;
  cudaMalloc(&device, 3 * bytes);
  cudaMemcpy(device, a.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(device + n * n, b.data(), bytes, cudaMemcpyHostToDevice);
  gemm<T, Tile, PerThread, Epilogue><<<dim3(n / Tile, n / Tile), dim3(Tile, Tile / PerThread)>>>(
      device, device + n * n, device + 2 * n * n, n);
  cudaMemcpy(c.data(), device + 2 * n * n, bytes, cudaMemcpyDeviceToHost);
  cudaFree(device);

  std::vector<double> errors;
  for (int y = 0; y < n; ++y) {
    for (int x = 0; x < n; ++x) {
      T sum = 0;
      for (int k = 0; k < n; ++k) sum += a[y * n + k] * b[k * n + x];
      errors.push_back(std::abs(double(Epilogue{}(sum)-c[y * n + x])));
    }
  }
  std::sort(errors.begin(), errors.end(), [](double l, double r) { return l > r; });
  return errors.front();
}

template <class T, int Tile, int PerThread, class Epilogue>
void add(Registry& registry, const char* type) {
  std::ostringstream name;
  name << type << '_' << Tile << 'x' << PerThread << '_' << Epilogue::kName;
  registry[name.str()] = [](int n) { return largestError<T, Tile, PerThread, Epilogue>(n); };
}

template <class T, class Epilogue>
void addTiles(Registry& registry, const char* type) {
  add<T, 8, 1, Epilogue>(registry, type);
  add<T, 16, 2, Epilogue>(registry, type);
  add<T, 16, 4, Epilogue>(registry, type);
  add<T, 32, 4, Epilogue>(registry, type);
}

template <class T>
void addType(Registry& registry, const char* type) {
  addTiles<T, Identity>(registry, type);
  addTiles<T, Relu>(registry, type);
}

Registry allKernels() {
  Registry registry;
  addType<float>(registry, "f32");
  addType<double>(registry, "f64");
  addType<int>(registry, "i32");
  addType<long long>(registry, "i64");
  return registry;
}
