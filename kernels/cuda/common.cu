// What all kernels share. NVRTC compiles the files of this folder, end to end, at run time.
// They are also C, so that tests can run them on the host, where host.h stands in for the GPU.

typedef unsigned long long Index;

#define WARP 32
#define WARPS 16
#define LANE (THREAD % WARP)

#ifdef __CUDACC__
#define HELPER static __device__ __forceinline__
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define BLOCK ((int)blockIdx.x)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#define ENTRY(name, Arguments, together)                                                                    \
    extern "C" __global__ void __launch_bounds__(WARPS * WARP) name(const __grid_constant__ Arguments all) { \
        name##_body(&all);                                                                                  \
    }
HELPER void wait_for_block(void) { __syncthreads(); }
HELPER float exchange(float value, int lanes_apart) { return __shfl_xor_sync(~0u, value, lanes_apart); }
#endif

// Its blocks have WARPS warps, which may work together. It reads its arguments through `a`.
#define BLOCK_KERNEL(name, Arguments)            \
    HELPER void name##_body(const Arguments *a); \
    ENTRY(name, Arguments, 1)                    \
    HELPER void name##_body(const Arguments *a)

HELPER int least(int a, int b) { return a < b ? a : b; }
HELPER float relu(float x) { return x < 0.0f ? 0.0f : x; }

// The kinds are those of `Activation`.
enum { NO_ACTIVATION, RELU, TANH, LAYER_NORM_RELU };

HELPER float activated(int kind, float x) { return kind == RELU ? relu(x) : kind == TANH ? tanhf(x) : x; }

HELPER float through_activation(int kind, float y, float gradient) {
    return kind == RELU ? (y > 0.0f ? gradient : 0.0f) : kind == TANH ? gradient * (1.0f - y * y) : gradient;
}

// Every lane calls it, and gets the sum.
HELPER float warp_sum(float value) {
    UNROLL(5) for (int apart = WARP / 2; apart; apart /= 2) value += exchange(value, apart);
    return value;
}

// The same for a whole block, once in a kernel.
HELPER float block_sum(float value) {
    SHARED float of_warps[WARPS];
    value = warp_sum(value);
    if (LANE == 0) of_warps[THREAD / WARP] = value;
    wait_for_block();
    float sum = 0.0f;
    UNROLL(16) for (int warp = 0; warp < WARPS; warp++) sum += of_warps[warp];
    return sum;
}

// What layer normalisation knows of one row. A warp works it out together.
typedef struct {
    float centre, scale, shift, stretch;
} Moments;

HELPER Moments moments_of(const float *x, int width, float epsilon) {
    float sum = 0.0f, squares = 0.0f;
    UNROLL(4) for (int k = LANE; k < width; k += WARP) sum += x[k];
    float centre = warp_sum(sum) / width;
    UNROLL(4) for (int k = LANE; k < width; k += WARP) squares += (x[k] - centre) * (x[k] - centre);
    Moments m = {centre, 1.0f / sqrtf(warp_sum(squares) / width + epsilon), 0.0f, 0.0f};
    return m;
}

HELPER Moments moments_with_gradient(const float *x, const float *gradient, int width, float epsilon) {
    Moments m = moments_of(x, width, epsilon);
    UNROLL(4) for (int k = LANE; k < width; k += WARP) {
        float given = gradient[k], passed = x[k] > m.centre ? given : 0.0f;
        m.shift += passed;
        m.stretch += passed * (x[k] - m.centre) * m.scale;
    }
    m.shift = warp_sum(m.shift) / width;
    m.stretch = warp_sum(m.stretch) / width;
    return m;
}

HELPER float normalised(Moments m, float x) { return relu((x - m.centre) * m.scale); }

HELPER float through_normalisation(Moments m, float x, float gradient) {
    return m.scale * ((x > m.centre ? gradient : 0.0f) - m.shift - (x - m.centre) * m.scale * m.stretch);
}
